locals {
  # Spelled out, because a queue's own policy cannot refer to the queue.
  queue_arn             = "${local.arn_start}:sqs:${local.place}:${local.name}"
  dead_letter_queue_arn = "${local.queue_arn}-dead-letter"

  require_tls = {
    Sid       = "RequireTls"
    Effect    = "Deny"
    Principal = "*"
    Action    = "sqs:*"
    Condition = { Bool = { "aws:SecureTransport" = "false" } }
  }

  event_patterns = {
    lifecycle = {
      source      = ["aws.autoscaling"]
      detail-type = ["EC2 Instance-terminate Lifecycle Action", "EC2 Instance-launch Lifecycle Action"]
      detail      = { LifecycleHookName = ["lastcall-drain", "lastcall-ready"] }
    }
    spot = {
      source      = ["aws.ec2"]
      detail-type = ["EC2 Spot Instance Interruption Warning"]
    }
    rebalance = {
      source      = ["aws.ec2"]
      detail-type = ["EC2 Instance Rebalance Recommendation"]
    }
    state-change = {
      source      = ["aws.ec2"]
      detail-type = ["EC2 Instance State-change Notification"]
      detail      = { state = ["stopping", "stopped", "shutting-down", "terminated"] }
    }
    # No detail-type, for which the China regions document another name.
    health = {
      source = ["aws.health"]
      detail = { service = ["EC2"], eventTypeCategory = ["scheduledChange"] }
    }
    refresh = {
      source      = ["aws.autoscaling"]
      detail-type = [{ prefix = "EC2 Auto Scaling Instance Refresh " }]
    }
  }
}

resource "aws_sqs_queue" "dead_letter" {
  name                      = "${local.name}-dead-letter"
  sqs_managed_sse_enabled   = true
  message_retention_seconds = 14 * 24 * 3600
  tags                      = var.tags

  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [merge(local.require_tls, { Resource = local.dead_letter_queue_arn })]
  })

  # A destroy takes the queues first. That tells the controller, which needs its role to let the last nodes go.
  depends_on = [aws_iam_role_policy_attachment.controller]
}

resource "aws_sqs_queue" "notices" {
  name                      = local.name
  sqs_managed_sse_enabled   = true
  message_retention_seconds = 4 * 24 * 3600
  tags                      = var.tags

  # Short, so that a Spot warning in the hands of a replica that dies comes round again within its two minutes.
  visibility_timeout_seconds = 30

  redrive_policy = jsonencode({
    deadLetterTargetArn = aws_sqs_queue.dead_letter.arn
    maxReceiveCount     = 20
  })

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      {
        Sid       = "OurRules"
        Effect    = "Allow"
        Principal = { Service = "events.amazonaws.com" }
        Action    = "sqs:SendMessage"
        Resource  = local.queue_arn
        Condition = { ArnEquals = { "aws:SourceArn" = [for rule in aws_cloudwatch_event_rule.notices : rule.arn] } }
      },
      merge(local.require_tls, { Resource = local.queue_arn }),
    ]
  })
}

resource "aws_cloudwatch_event_rule" "notices" {
  for_each = local.event_patterns

  name          = "${local.name}-${each.key}"
  event_pattern = jsonencode(each.value)
  state         = "ENABLED"
  tags          = var.tags
}

resource "aws_cloudwatch_event_target" "queue" {
  for_each = local.event_patterns

  rule      = aws_cloudwatch_event_rule.notices[each.key].name
  target_id = "queue"
  arn       = aws_sqs_queue.notices.arn
}
