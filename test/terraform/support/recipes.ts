/** The Terraform of docs/terraform.md, so that what users copy is what runs. */
import { readFileSync } from "node:fs";
import { PROJECT_ROOT } from "../../lab/controller.ts";
import { CLUSTER_TAG } from "../../lab/lab.ts";

const PAGE = readFileSync(`${PROJECT_ROOT}docs/terraform.md`, "utf8");

export function recipe(start: string) {
  const block = [...PAGE.matchAll(/^```hcl\n(.*?)^```/gms)].find(([, text]) => text.startsWith(start));
  if (!block) throw new Error(`docs/terraform.md has no block that starts with ${start}`);
  return block[1].replaceAll("kubernetes.io/cluster/prod", CLUSTER_TAG);
}

/** A change to the recipe's text, which fails if the recipe no longer has what it changes. */
export type Edit = [from: string | RegExp, to: string];

export const fixedName = (name: string): Edit => [/name_prefix +=.*/, `name = "${name}"`];
export const DESTROYS_FIRST: Edit = [/create_before_destroy = true/, ""];
export const UNTAGGED: Edit = [/tag \{\s+key += "lastcall\/enroll"[^}]+\}/, ""];

export function group(name: string, ...edits: Edit[]) {
  return edits.reduce(
    (text, [from, to]) => {
      if (text.replace(from, to) === text) throw new Error(`the recipe for an ASG has no ${from}`);
      return text.replace(from, to);
    },
    recipe('resource "aws_autoscaling_group"').replaceAll('"web', `"${name}`),
  );
}

export const template = (ami = "ami-00000000000000001") => `
  resource "aws_launch_template" "node" {
    name          = "node"
    image_id      = "${ami}"
    instance_type = "m5.large"
  }`;
