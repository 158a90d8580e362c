data "aws_caller_identity" "current" {}
data "aws_partition" "current" {}
data "aws_region" "current" {}

locals {
  account_id = data.aws_caller_identity.current.account_id
  arn_start  = "arn:${data.aws_partition.current.partition}"
  place      = "${data.aws_region.current.region}:${local.account_id}"

  # A queue's name has no dots, and a role's or a rule's has 64 characters. The digest keeps altered names apart.
  plain_name  = "lastcall-${var.cluster_name}"
  fitted_name = "${substr(replace(local.plain_name, ".", "-"), 0, 41)}-${substr(sha256(var.cluster_name), 0, 8)}"
  name        = coalesce(var.name, can(regex("^[\\w-]{1,50}$", local.plain_name)) ? local.plain_name : local.fitted_name)
}
