locals {
  trust_pod_identity = {
    Sid       = "PodIdentity"
    Effect    = "Allow"
    Principal = { Service = "pods.eks.amazonaws.com" }
    Action    = ["sts:AssumeRole", "sts:TagSession"]
    Condition = {
      StringEquals = {
        "aws:RequestTag/eks-cluster-arn"            = "${local.arn_start}:eks:${local.place}:cluster/${var.cluster_name}"
        "aws:RequestTag/kubernetes-namespace"       = var.namespace
        "aws:RequestTag/kubernetes-service-account" = var.service_account
      }
    }
  }

  trust_irsa = [for arn in compact([var.oidc_provider_arn]) : {
    Sid       = "Irsa"
    Effect    = "Allow"
    Principal = { Federated = arn }
    Action    = "sts:AssumeRoleWithWebIdentity"
    Condition = {
      StringEquals = {
        "${split(":oidc-provider/", arn)[1]}:aud" = "sts.amazonaws.com"
        "${split(":oidc-provider/", arn)[1]}:sub" = "system:serviceaccount:${var.namespace}:${var.service_account}"
      }
    }
  }]
}

resource "aws_iam_role" "controller" {
  name                 = "${local.name}-controller"
  description          = "The lastcall controller"
  permissions_boundary = var.permissions_boundary_arn
  tags                 = var.tags

  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = concat([local.trust_pod_identity], local.trust_irsa)
  })
}

resource "aws_iam_policy" "controller" {
  name        = "${local.name}-controller"
  description = "What lastcall run calls"
  tags        = var.tags

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = concat(
      [
        {
          Sid    = "Queue"
          Effect = "Allow"
          Action = [
            "sqs:ChangeMessageVisibility",
            "sqs:DeleteMessage",
            "sqs:GetQueueAttributes",
            "sqs:GetQueueUrl",
            "sqs:ReceiveMessage",
          ]
          Resource = local.queue_arn
        },
        {
          Sid    = "Read"
          Effect = "Allow"
          Action = [
            "autoscaling:DescribeAutoScalingGroups",
            "autoscaling:DescribeAutoScalingInstances",
            "autoscaling:DescribeInstanceRefreshes",
            "autoscaling:DescribeLifecycleHooks",
            "autoscaling:DescribeScalingActivities",
            "autoscaling:DescribeWarmPool",
            "ec2:DescribeInstances",
            "ec2:DescribeLaunchTemplateVersions",
            "ec2:DescribeLaunchTemplates",
            "elasticloadbalancing:DescribeInstanceHealth",
            "elasticloadbalancing:DescribeLoadBalancerAttributes",
            "elasticloadbalancing:DescribeLoadBalancers",
            "elasticloadbalancing:DescribeTargetGroupAttributes",
            "elasticloadbalancing:DescribeTargetGroups",
            "elasticloadbalancing:DescribeTargetHealth",
          ]
          Resource = "*"
        },
        {
          Sid      = "ImageParameters"
          Effect   = "Allow"
          Action   = "ssm:GetParameters"
          Resource = local.image_parameter_arns
        },
        {
          Sid    = "Balancers"
          Effect = "Allow"
          Action = [
            "elasticloadbalancing:DeregisterInstancesFromLoadBalancer",
            "elasticloadbalancing:DeregisterTargets",
            "elasticloadbalancing:RegisterInstancesWithLoadBalancer",
            "elasticloadbalancing:RegisterTargets",
          ]
          Resource = local.load_balancer_arns
        },
      ],
      [for source, has_tag in local.has_our_tag : {
        Sid    = "GroupsBy${source}"
        Effect = "Allow"
        Action = [
          "autoscaling:CancelInstanceRefresh",
          "autoscaling:CompleteLifecycleAction",
          "autoscaling:RecordLifecycleActionHeartbeat",
          "autoscaling:ResumeProcesses",
          "autoscaling:SuspendProcesses",
          "autoscaling:TerminateInstanceInAutoScalingGroup",
        ]
        Resource  = "${local.group_arn_start}/*"
        Condition = { StringLike = has_tag }
      }],
      [for source, has_tag in local.has_our_tag : {
        Sid      = "EnrollBy${source}"
        Effect   = "Allow"
        Action   = ["autoscaling:PutLifecycleHook"]
        Resource = "${local.group_arn_start}/*"
        Condition = {
          StringLike = merge(has_tag, { "autoscaling:ResourceTag/lastcall/enroll" = "*" })
        }
      }],
      # With any other tag the controller could widen its own scope, or vouch for a Node's request to be drained.
      [for source, has_tag in local.has_our_tag : {
        Sid      = "AutoRefreshBy${source}"
        Effect   = "Allow"
        Action   = ["autoscaling:CreateOrUpdateTags", "autoscaling:StartInstanceRefresh"]
        Resource = "${local.group_arn_start}/*"
        Condition = {
          StringLike                  = merge(has_tag, { "autoscaling:ResourceTag/lastcall/auto-refresh" = "*" })
          "ForAllValues:StringEquals" = { "aws:TagKeys" = ["lastcall/auto-refresh-tried"] }
        }
      }],
    )
  })
}

resource "aws_iam_role_policy_attachment" "controller" {
  role       = aws_iam_role.controller.name
  policy_arn = aws_iam_policy.controller.arn
}

# The ASGs in groups have no tag to tell them by. This is a policy of its own, because Terraform destroys whatever reads
# var.groups before any of those ASGs.
resource "aws_iam_policy" "groups" {
  count = length(var.groups) > 0 ? 1 : 0

  name        = "${local.name}-groups"
  description = "Lets the lastcall controller give its hook to the module's groups"
  tags        = var.tags

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [for source, has_tag in local.has_our_tag : {
      Sid       = "EnrollBy${source}"
      Effect    = "Allow"
      Action    = ["autoscaling:PutLifecycleHook"]
      Resource  = "${local.group_arn_start}/*"
      Condition = { StringLike = has_tag }
    }]
  })
}

resource "aws_iam_role_policy_attachment" "groups" {
  count = length(aws_iam_policy.groups)

  role       = aws_iam_role.controller.name
  policy_arn = aws_iam_policy.groups[0].arn
}

resource "aws_eks_pod_identity_association" "controller" {
  count = var.create_pod_identity_association ? 1 : 0

  cluster_name    = var.cluster_name
  namespace       = var.namespace
  service_account = var.service_account
  role_arn        = aws_iam_role.controller.arn
  tags            = var.tags
}
