resource "aws_iam_role" "hook" {
  name                 = "${local.name}-hook"
  description          = "Lets Auto Scaling send lifecycle messages to lastcall"
  permissions_boundary = var.permissions_boundary_arn
  tags                 = var.tags

  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Principal = { Service = "autoscaling.amazonaws.com" }
      Action    = "sts:AssumeRole"
      Condition = { StringEquals = { "aws:SourceAccount" = local.account_id } }
    }]
  })
}

resource "aws_iam_role_policy" "hook" {
  name = "send"
  role = aws_iam_role.hook.name

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect   = "Allow"
      Action   = ["sqs:GetQueueUrl", "sqs:SendMessage"]
      Resource = aws_sqs_queue.notices.arn
    }]
  })
}

# Terraform deletes a hook before it scales the hook's ASG to zero. So this one only enrolls the ASG: the controller
# copies it to lastcall-drain, which stays. With no controller running, each lets its instance go when the time is up.
resource "aws_autoscaling_lifecycle_hook" "enroll" {
  for_each = var.groups

  name                    = "lastcall-enroll"
  autoscaling_group_name  = coalesce(each.value.name, each.key)
  lifecycle_transition    = "autoscaling:EC2_INSTANCE_TERMINATING"
  heartbeat_timeout       = var.drain_hook_timeout_seconds
  default_result          = each.value.retains ? "ABANDON" : "CONTINUE"
  notification_target_arn = aws_sqs_queue.notices.arn
  role_arn                = aws_iam_role.hook.arn

  # AWS refuses a hook whose test message it cannot send.
  depends_on = [aws_iam_role_policy.hook]
}

resource "aws_autoscaling_lifecycle_hook" "ready" {
  for_each = { for key, group in var.groups : key => group if group.launch_hook }

  name                    = "lastcall-ready"
  autoscaling_group_name  = coalesce(each.value.name, each.key)
  lifecycle_transition    = "autoscaling:EC2_INSTANCE_LAUNCHING"
  heartbeat_timeout       = 300
  default_result          = "CONTINUE"
  notification_target_arn = aws_sqs_queue.notices.arn
  role_arn                = aws_iam_role.hook.arn

  depends_on = [aws_iam_role_policy.hook]
}

# Where the module made lastcall-drain itself, that hook stays on its ASG and leaves the state.
removed {
  from = aws_autoscaling_lifecycle_hook.drain

  lifecycle {
    destroy = false
  }
}
