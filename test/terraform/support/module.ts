import { cpSync } from "node:fs";
import { join } from "node:path";
import { MODULE_PATH } from "../../infra/support/tools.ts";
import { ACCOUNT, REGION } from "../../lab/aws/cloud.ts";
import { CLUSTER_NAME, type Lab } from "../../lab/lab.ts";
import type { Terraform } from "./fixture.ts";

/** The block that calls lastcall's module. From now on the lab's queue is the one that the module makes. */
export function useModule(lab: Lab) {
  const name = lab.queue.arn.split(":").at(-1).replace("lastcall", "module");
  lab.queue.url = lab.queue.url.replace(/[^/]+$/, name);
  lab.queue.arn = `arn:aws:sqs:${REGION}:${ACCOUNT}:${name}`;
  return (groups = "{}") => `
    module "lastcall" {
      source       = "./lastcall"
      name         = "${name}"
      cluster_name = "${CLUSTER_NAME}"
      groups       = ${groups}
    }`;
}

/** With `released`, the module declares its hooks as both releases so far have. */
export function copyModule({ folder }: Terraform, version?: "released") {
  cpSync(MODULE_PATH, join(folder, "lastcall"), { recursive: true });
  if (version) cpSync(join(import.meta.dirname, "../released"), join(folder, "lastcall"), { recursive: true });
}

export const ROLE_IS_DELETED = "aws_iam_role_policy_attachment.controller: Destroying";
