import type { Account } from "./account.ts";

/** Who the credentials belong to. A wrong role is the commonest mistake, and no error names it. Needs no permission. */
export async function callerArn(account: Account): Promise<string> {
  const client = new (await import("@aws-sdk/client-sts")).STS(account.clientConfig());
  return (await account.call("sts:GetCallerIdentity", () => client.getCallerIdentity({}))).Arn ?? "";
}
