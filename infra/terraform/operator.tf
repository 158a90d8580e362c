locals {
  # Auto Scaling checks the first three when a call names a launch template version. lastcall never calls them itself.
  # Whoever adds a version chooses what runs with the nodes' role, so the last is granted only with them.
  launch_statements = [
    {
      Sid       = "LaunchFromTemplates"
      Effect    = "Allow"
      Action    = "ec2:RunInstances"
      Resource  = "*"
      Condition = { ArnLike = { "ec2:LaunchTemplate" = "${local.arn_start}:ec2:${local.place}:launch-template/*" } }
    },
    {
      Sid       = "TagAtLaunch"
      Effect    = "Allow"
      Action    = "ec2:CreateTags"
      Resource  = "${local.arn_start}:ec2:${local.place}:*/*"
      Condition = { StringEquals = { "ec2:CreateAction" = "RunInstances" } }
    },
    {
      Sid       = "PassNodeRoles"
      Effect    = "Allow"
      Action    = "iam:PassRole"
      Resource  = var.node_role_arns
      Condition = { StringEquals = { "iam:PassedToService" = ["ec2.amazonaws.com", "ec2.amazonaws.com.cn"] } }
    },
    {
      Sid       = "PinImages"
      Effect    = "Allow"
      Action    = "ec2:CreateLaunchTemplateVersion"
      Resource  = "${local.arn_start}:ec2:${local.place}:launch-template/*"
      Condition = { StringLike = { "aws:ResourceTag/kubernetes.io/cluster/${var.cluster_name}" = "*" } }
    },
  ]
}

# Attached to nobody here: it is for the people and pipelines that run the commands.
resource "aws_iam_policy" "operator" {
  name        = "${local.name}-operator"
  description = "What the other lastcall commands call"
  tags        = var.tags

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = concat(
      [
        {
          Sid      = "Queues"
          Effect   = "Allow"
          Action   = ["sqs:GetQueueAttributes", "sqs:GetQueueUrl"]
          Resource = [local.queue_arn, local.dead_letter_queue_arn]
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
          Sid      = "Balancers"
          Effect   = "Allow"
          Action   = ["elasticloadbalancing:RegisterInstancesWithLoadBalancer", "elasticloadbalancing:RegisterTargets"]
          Resource = local.load_balancer_arns
        },
        {
          Sid      = "Enroll"
          Effect   = "Allow"
          Action   = ["autoscaling:CreateOrUpdateTags", "autoscaling:DeleteTags"]
          Resource = "${local.group_arn_start}/${var.enrollable_group_pattern}"
          Condition = {
            "ForAllValues:StringEquals" = {
              "aws:TagKeys" = concat(["lastcall/enroll", "lastcall/enrolled"], [for tag in local.our_tags : tag.key])
            }
          }
        },
        {
          Sid       = "PassHookRole"
          Effect    = "Allow"
          Action    = "iam:PassRole"
          Resource  = aws_iam_role.hook.arn
          Condition = { StringEquals = { "iam:PassedToService" = "autoscaling.amazonaws.com" } }
        },
      ],
      [for statement in local.launch_statements : statement if length(var.node_role_arns) > 0],
      [for source, has_tag in local.has_our_tag : {
        Sid    = "GroupsBy${source}"
        Effect = "Allow"
        Action = [
          "autoscaling:CancelInstanceRefresh",
          "autoscaling:CreateOrUpdateTags",
          "autoscaling:DeleteLifecycleHook",
          "autoscaling:DeleteTags",
          "autoscaling:PutLifecycleHook",
          "autoscaling:ResumeProcesses",
          "autoscaling:RollbackInstanceRefresh",
          "autoscaling:SetInstanceProtection",
          "autoscaling:StartInstanceRefresh",
          "autoscaling:SuspendProcesses",
          "autoscaling:TerminateInstanceInAutoScalingGroup",
          "autoscaling:UpdateAutoScalingGroup",
        ]
        Resource = "${local.group_arn_start}/*"
        Condition = {
          StringLike                  = has_tag
          "ForAllValues:StringEquals" = { "aws:TagKeys" = ["lastcall/enrolled", "lastcall/rollout", "lastcall/auto-refresh-tried"] }
        }
      }],
    )
  })
}
