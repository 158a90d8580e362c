variable "cluster_name" {
  description = "The controller's --cluster-name. It may change groups that have the tag kubernetes.io/cluster/<name>."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^[\\w.-]{1,100}$", var.cluster_name))
    error_message = "Give cluster_name as in the tag kubernetes.io/cluster/NAME: the name alone, not an ARN."
  }
}

# A map, because its keys are known at plan time even when a group's name is not. In a list, removing one group would
# replace the hooks of those after it.
variable "groups" {
  description = "Auto Scaling groups to enroll without the tag lastcall/enroll. The key is the group's name, unless name is given. With retains, the drain hook defaults to ABANDON, so a group with instance retention keeps every unfinished node, not only those with local data."
  type = map(object({
    name        = optional(string)
    launch_hook = optional(bool, false)
    retains     = optional(bool, false)
  }))
  default  = {}
  nullable = false

  validation {
    condition     = alltrue([for key, group in var.groups : can(regex("^[^:]{1,255}$", coalesce(group.name, key)))])
    error_message = "Give each of groups by its name, not its ARN."
  }
}

variable "drain_hook_timeout_seconds" {
  description = "How long an instance waits without a heartbeat. With heartbeats, AWS allows 100 times this, up to 48 hours."
  type        = number
  default     = 1800
  nullable    = false

  validation {
    condition     = var.drain_hook_timeout_seconds >= 30 && var.drain_hook_timeout_seconds <= 7200
    error_message = "Give drain_hook_timeout_seconds from 30 to 7200, which is all that AWS accepts."
  }
}

variable "group_tag" {
  description = "The controller's --group-tag, as KEY or KEY=VALUE. Groups that have it may be changed too."
  type        = string
  default     = null

  validation {
    condition     = var.group_tag == null || can(regex("^[\\w.:/+@ -]{1,128}(=[\\w.:/+@ -]{0,256})?$", var.group_tag))
    error_message = "Give group_tag as KEY or KEY=VALUE, with no wildcard."
  }
}

variable "create_pod_identity_association" {
  description = "Give the role to the service account through EKS Pod Identity. cluster_name must name an EKS cluster."
  type        = bool
  default     = false
  nullable    = false
}

variable "oidc_provider_arn" {
  description = "For IRSA: the IAM OIDC provider of the cluster."
  type        = string
  default     = null

  validation {
    condition     = var.oidc_provider_arn == null || can(regex("^arn:[a-z-]+:iam::\\d{12}:oidc-provider/[\\w./-]+$", var.oidc_provider_arn))
    error_message = "Give oidc_provider_arn as an ARN, not the issuer's URL: aws iam list-open-id-connect-providers prints it."
  }
}

variable "namespace" {
  description = "The namespace of the controller's service account."
  type        = string
  default     = "lastcall"
  nullable    = false

  validation {
    condition     = can(regex("^[a-z0-9][a-z0-9-]{0,62}$", var.namespace))
    error_message = "Give namespace in lower-case letters, digits and hyphens."
  }
}

variable "service_account" {
  description = "The name of the controller's service account."
  type        = string
  default     = "lastcall"
  nullable    = false

  validation {
    condition     = can(regex("^[a-z0-9][a-z0-9.-]{0,252}$", var.service_account))
    error_message = "Give service_account by its name alone, in lower-case letters, digits, dots and hyphens."
  }
}

variable "load_balancer_arns" {
  description = "Target groups and Classic balancers whose targets may be changed; wildcards work. Default: all in the region."
  type        = list(string)
  default     = null

  validation {
    condition = var.load_balancer_arns == null || try(length(var.load_balancer_arns) > 0 && alltrue([
      for arn in var.load_balancer_arns : can(regex("^arn:[a-z-]+:elasticloadbalancing:[\\w:/*-]+$", arn))
    ]), false)
    error_message = "Give load_balancer_arns as one or more elasticloadbalancing ARNs, or leave it out."
  }
}

variable "node_role_arns" {
  description = "The IAM roles of the nodes; wildcards work. With any, the operator policy allows lastcall refresh --version and --rollback."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for arn in var.node_role_arns : can(regex("^arn:[a-z-]+:iam::\\d{12}:role/[\\w+=.@/*-]+$", arn))])
    error_message = "Give node_role_arns as the ARNs of IAM roles, not of instance profiles."
  }
}

variable "image_parameter_arns" {
  description = "Your own Systems Manager parameters that launch templates take an AMI from; wildcards work. AWS's public ones are always allowed."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for arn in var.image_parameter_arns : can(regex("^arn:[a-z-]+:ssm:[a-z0-9*-]+:\\d{12}:parameter/[\\w./*-]+$", arn))])
    error_message = "Give image_parameter_arns as ARNs, not names: aws ssm get-parameter prints them."
  }
}

variable "enrollable_group_pattern" {
  description = "The names of the groups that the operator policy may tag as this cluster's; * is a wildcard."
  type        = string
  default     = "*"
  nullable    = false

  validation {
    condition     = can(regex("^[^:\"\\\\]{1,255}$", var.enrollable_group_pattern))
    error_message = "Give enrollable_group_pattern as a group's name with wildcards, such as prod-*, not an ARN."
  }
}

variable "name" {
  description = "Names the queue, and starts every other name. Default: lastcall-<cluster_name>."
  type        = string
  default     = null

  validation {
    condition     = var.name == null || can(regex("^[\\w-]{1,50}$", var.name))
    error_message = "Give name in at most 50 letters, digits, hyphens and underscores."
  }
}

variable "permissions_boundary_arn" {
  description = "A permissions boundary for both roles."
  type        = string
  default     = null

  validation {
    condition     = var.permissions_boundary_arn == null || can(regex("^arn:[a-z-]+:iam::(\\d{12}|aws):policy/.+$", var.permissions_boundary_arn))
    error_message = "Give permissions_boundary_arn as the ARN of an IAM policy."
  }
}

variable "tags" {
  description = "Tags for everything that takes them."
  type        = map(string)
  default     = {}
  nullable    = false
}
