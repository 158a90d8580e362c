import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { parseDocument } from "yaml";

export const TEMPLATE_PATH = fileURLToPath(new URL("../../../infra/cloudformation/lastcall.yaml", import.meta.url));

export type Identity = "controller" | "operator";

/** AWS answers it for anybody. */
export const NEEDS_NO_GRANT = "sts:GetCallerIdentity";

/** Read from the template, which takes no tools. `deployment.test.ts` holds the module to the same policies. */
export function grantedActions(identity: Identity, variant?: "with node roles"): string[] {
  const resource = { controller: "ControllerPolicy", operator: "OperatorPolicy" }[identity];
  const template = parseDocument(readFileSync(TEMPLATE_PATH, "utf8"));
  const at = (...path: unknown[]) =>
    template.getIn(["Resources", resource, "Properties", "PolicyDocument", ...path]) as string;
  const launchStatements = variant ? at(1, "LaunchStatements", 1, 0) : "";
  const policy = JSON.parse(at(0).replace(/\$\{LaunchStatements\}/, () => launchStatements));
  return [...new Set<string>(policy.Statement.flatMap(({ Action }) => Action))].sort();
}
