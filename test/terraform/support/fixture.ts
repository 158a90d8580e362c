import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test as judgedTest, until } from "../../e2e/support/fixture.ts";
import { tofuSettings } from "../../infra/support/tools.ts";
import type { ControllerOptions, Lab } from "../../lab/lab.ts";
import { Child, scratchFolder } from "../../lab/support/child.ts";
import { recipe } from "./recipes.ts";

export { expect, until };

/** As by the module's rules, which the infrastructure tests hold to their events. */
const FORWARDED = /Instance Refresh |"LifecycleHookName":"lastcall-(drain|ready)"/;

const PREAMBLE = `
  terraform {
    required_providers {
      aws = { source = "hashicorp/aws" }
    }
  }
  variable "subnet_ids" { default = ["subnet-0a", "subnet-0b"] }`;

/** OpenTofu with the real AWS provider. Auto Scaling and EC2 are the simulator's, and the rest is moto's. */
export class Terraform {
  readonly folder: string;
  readonly #lab: Lab;
  readonly #env: Record<string, string>;

  constructor(lab: Lab) {
    const scratch = scratchFolder();
    lab.onClose(scratch.remove);
    const { motoUrl } = lab.servers;
    this.#lab = lab;
    this.folder = join(scratch.path, "root");
    this.#env = {
      ...{ ...lab.operatorEnv(), ...tofuSettings(scratch.path), HOME: scratch.path },
      ...{ AWS_ENDPOINT_URL_IAM: motoUrl, AWS_ENDPOINT_URL_EVENTBRIDGE: motoUrl },
    };
    mkdirSync(this.folder);
  }

  start(...args: string[]) {
    const child = new Child("tofu", [`-chdir=${this.folder}`, ...args], this.#env);
    this.#lab.onClose(() => child.kill());
    return child;
  }

  /** Starts an apply of these blocks, in place of those before. */
  async startApply(...blocks: string[]) {
    writeFileSync(join(this.folder, "main.tf"), [PREAMBLE, recipe("provider"), ...blocks].join("\n"));
    await succeeds(this.start("init"));
    return this.start("apply", "-auto-approve");
  }

  async apply(...blocks: string[]) {
    return succeeds(await this.startApply(...blocks));
  }

  replace(address: string) {
    return succeeds(this.start("apply", "-auto-approve", `-replace=${address}`));
  }

  /** Of the ASGs and their hooks. moto does not give a queue back as it was made. */
  async expectNoDrift() {
    expect(await succeeds(this.start("plan"))).not.toMatch(/^ +# \S*aws_autoscaling_/m);
  }
}

export async function succeeds(child: Child) {
  const { code, stdout, stderr } = await child.exited;
  if (code !== 0) throw new Error(`${child.name} exited with ${code}\n${stdout.slice(-4000)}${stderr}`);
  return stdout;
}

export const test = judgedTest.extend<{ terraform: Terraform }>({
  terraform: async ({ lab }, use) => {
    lab.router.eventBridgeRoute = (body) => (FORWARDED.test(body) ? [body] : []);
    // AWS takes some seconds over each, and an ASG's first nodes must not be there before its apply has gone on.
    Object.assign(lab.cloud.switches, { pendingMs: 1000, terminatingMs: 1000 });
    await use(new Terraform(lab));
  },
});

/** At the defaults, but for a trial period that a test can afford. */
export const startController = (lab: Lab, options: ControllerOptions = {}) =>
  lab.startController({ settleMs: "default", trialPeriod: "2s", ...options });

export const groupsLike = ({ cloud }: Lab, prefix: string) =>
  cloud.groups().flatMap(({ name }) => (name.startsWith(prefix) ? name : []));

export const hooksOf = ({ cloud }: Lab, group: string) => [...cloud.group(group).hooks.keys()].sort();

const REPLICAS = { shop: 6, admin: 1, db: 3 };

/** Returns the ASG's machines once they are Nodes, and the controller has given it its hook. */
export async function untilProtected(lab: Lab, group: string) {
  const machines = lab.machinesOf(group);
  const isProtected = () => machines.every(lab.node) && hooksOf(lab, group).includes("lastcall-drain");
  await until(isProtected, { what: `${group} to get its hook`, timeoutMs: 45_000 });
  return machines;
}

/** Puts a Deployment with a PDB, a single replica and a StatefulSet on the three nodes of the one ASG of this name. */
export async function populate(lab: Lab, prefix: string, when?: "before the controller") {
  const [name] = groupsLike(lab, prefix);
  const machines = when ? lab.machinesOf(name) : await untilProtected(lab, name);
  await until(() => machines.every(lab.node));
  const on = machines.map(({ node }) => node);
  await Promise.all([
    lab.apps.deployment("shop", { on: [...on, ...on], budget: { maxUnavailable: 1 }, startMs: 500, stopMs: 500 }),
    lab.apps.deployment("admin", { on: on.slice(0, 1), startMs: 500 }),
    lab.apps.statefulSet("db", { on, startMs: 500, stopMs: 500 }),
  ]);
  return { name, machines };
}

/** Each machine went after lastcall had completed its hook, no pod was cut off, and no exception was needed. */
export async function expectUnharmed(lab: Lab, machines: { id: string; node: string }[]) {
  await lab.untilGone(...machines);
  const released = lab.observer.closedHooks.filter(
    ({ hookName, how }) => hookName === "lastcall-drain" && how === "completed",
  );
  expect(released.map(({ instanceId }) => instanceId)).toEqual(expect.arrayContaining(machines.map(({ id }) => id)));
  expect(lab.observer.cutOff).toEqual([]);
  await until(() => Object.entries(REPLICAS).every(([app, count]) => lab.cluster.readyCount(app) === count));
  expect(Object.keys(REPLICAS).map((app) => lab.observer.app(app).lowestReady)).toEqual([
    expect.toBeOneOf([5, 6]),
    1,
    2,
  ]);
  expect(Object.entries(await lab.observer.exceptions()).filter(([, count]) => count > 0)).toEqual([]);
}
