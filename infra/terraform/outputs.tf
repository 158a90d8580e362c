output "queue_url" {
  description = "The chart's queueUrl, and --queue-url."
  value       = aws_sqs_queue.notices.url
}

output "queue_arn" {
  description = "The target for hooks that you declare yourself."
  value       = aws_sqs_queue.notices.arn
}

output "dead_letter_queue_url" {
  description = "Where messages that lastcall cannot read end up."
  value       = aws_sqs_queue.dead_letter.url
}

output "hook_role_arn" {
  description = "For lastcall enroll --role-arn, and hooks that you declare yourself."
  value       = aws_iam_role.hook.arn

  # A hook made from this output must wait until the role can send its test message.
  depends_on = [aws_iam_role_policy.hook]
}

output "controller_role_arn" {
  description = "The role of the controller's service account."
  value       = aws_iam_role.controller.arn
}

output "controller_policy_arn" {
  description = "The controller's permissions, for a role of your own."
  value       = aws_iam_policy.controller.arn
}

output "groups_policy_arn" {
  description = "For a role of your own as well, if you list any groups."
  value       = one(aws_iam_policy.groups[*].arn)
}

output "operator_policy_arn" {
  description = "Attach it to whoever runs the other commands."
  value       = aws_iam_policy.operator.arn
}
