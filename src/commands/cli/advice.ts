import { type Failure, failureOf, messageOf } from "../../core/model/errors.ts";
import { plainText } from "../../core/model/text.ts";

function awsFix({ kind, code, action }: Failure, message: string): string | undefined {
  if (/ProviderError/.test(code))
    return "give AWS credentials: an IAM role for the pod, --profile, or the AWS_* variables";
  if (/AssumeRoleWithWebIdentity/.test(message) || /InvalidIdentityToken/.test(code))
    return "check AWS_ROLE_ARN, and that the role's trust policy names this cluster and service account";
  if (/CERT|UNABLE_TO_VERIFY/.test(code))
    return "if a proxy inspects TLS, set NODE_EXTRA_CA_CERTS to its CA certificate";
  if (/Region/.test(message)) return "set --region or AWS_REGION";
  if (/QueueDoesNotExist|NonExistentQueue/.test(code))
    return "check --queue-url, and that the region and account are the queue's";
  if (action.endsWith("StartInstanceRefresh") && /SSM|Systems Manager|instance ?requirements/i.test(message))
    return "point the ASG at the version that you want, then refresh it with --replace-all, and without --version";
  // AWS names neither the action that is lacking nor the role, and the code is that of any other denial.
  if (kind === "denied" && /not authorized to use launch template/i.test(message))
    return "--version and --rollback need ec2:RunInstances, ec2:CreateTags and iam:PassRole for the nodes' role: set node_role_arns in lastcall's Terraform module (NodeRoleArns in its stack), or point the ASG at the version yourself, and leave out --version";
  if (kind === "denied" && action === "ec2:CreateLaunchTemplateVersion")
    return "--rollback needs it to pin the old AMI: set node_role_arns in lastcall's Terraform module (NodeRoleArns in its stack) and give the launch template the cluster's tag, or point the ASG at a version that names that AMI, and run it again";
  if (kind === "denied" && action === "ssm:GetParameters")
    return "allow it on the parameter that names the AMI: set image_parameter_arns in lastcall's Terraform module (ImageParameterArns in its stack)";
  if (/AccessDenied|Unauthorized/.test(code)) return `allow ${action} in this identity's IAM policy`;
  if (kind === "denied") return "check the AWS credentials";
  return kind === "unreachable" ? "check the address, the network and the proxy settings" : undefined;
}

function kubernetesFix({ kind, code, action }: Failure): string | undefined {
  if (kind === "denied" && code === "403") return `grant "${action}" to this user through RBAC`;
  if (kind === "denied") return "check the kubeconfig's credentials and certificate authority";
  return kind === "unreachable" ? "check the kubeconfig's server and the network" : undefined;
}

function azureFix({ kind, code }: Failure): string | undefined {
  if (code === "AuthorizationFailed")
    return "this identity needs Contributor on the cluster and on its node resource group";
  if (kind === "denied") return "sign in with az login, or set the AZURE_* variables";
  return /NotFound/.test(code) ? "check --aks, --resource-group and --subscription" : undefined;
}

export function fixFor(error: unknown): string | undefined {
  const failure = failureOf(error);
  if (failure?.service === "azure") return azureFix(failure);
  return failure && (failure.service === "aws" ? awsFix(failure, messageOf(error)) : kubernetesFix(failure));
}

/** One line, with the cause and, where it is known, the fix. */
export function explain(error: unknown): string {
  const fix = fixFor(error);
  const cause = plainText(messageOf(error)).trim();
  return fix === undefined ? cause : `${cause.replace(/\.$/, "")}; ${fix}`;
}
