# What the controller's and the operator's policies may touch.
locals {
  group_arn_start = "${local.arn_start}:autoscaling:${local.place}:autoScalingGroup:*:autoScalingGroupName"

  # Conditions on two keys must both hold, so either tag takes statements of its own. A bare key matches any value.
  our_tags = {
    for source, tag in { ClusterTag = "kubernetes.io/cluster/${var.cluster_name}", GroupTag = var.group_tag } :
    source => { key = split("=", tag)[0], value = split("=", "${tag}=*")[1] } if tag != null
  }
  has_our_tag = { for source, tag in local.our_tags : source => { "autoscaling:ResourceTag/${tag.key}" = tag.value } }

  # AWS's public parameters belong to no account.
  image_parameter_arns = concat(
    ["${local.arn_start}:ssm:${data.aws_region.current.region}::parameter/aws/service/*"],
    var.image_parameter_arns,
  )

  load_balancer_arns = coalesce(var.load_balancer_arns, ["${local.arn_start}:elasticloadbalancing:${local.place}:*"])
}
