import { quotaFor } from "../lab/kube/admission.ts";
import { mounting } from "../lab/kube/attacher.ts";
import { CONTROLLER_USER } from "../lab/kube/audit.ts";
import { type Ranges, watchRanges } from "../lab/kube/ranges.ts";
import { ROLLOUT_HASH_LABEL } from "../lab/kube/rollouts.ts";
import { apart, spread, ZONE } from "../lab/kube/workloads.ts";
import type { Lab } from "../lab/lab.ts";
import type { Machine } from "../lab/machines.ts";
import { expect, test, until } from "./support/fixture.ts";
import { untilWhole } from "./support/replacement.ts";
import { STARTS_WHEN_TOLD, startAll } from "./support/starting.ts";

const STRICT = { strategy: { maxUnavailable: 0, maxSurge: 1 } };

/** That many replicas on each machine, whose successors and copies start when told. */
const on = (machines: Machine[], count = 1) => ({
  on: machines.flatMap(({ node }) => Array(count).fill(node)),
  ...STARTS_WHEN_TOLD,
});

/** No new pod is Ready until every app has used all of its range, and none may leave that range afterwards. */
async function expectDrain(lab: Lab, machine: Machine, expected: Ranges, flags: string[] = []) {
  const ranges = watchRanges(lab);
  const controller = await lab.startController({ flags });

  lab.cloud.scaleIn(machine.id);
  await expect.poll(ranges).toEqual(expected);
  for (const app of Object.keys(expected)) startAll(lab, app);
  await until(() => !lab.node(machine), { timeoutMs: 60_000 });
  await untilWhole(lab);

  expect(ranges()).toEqual(expected);
  return controller;
}

const refusals = (controller) =>
  Object.fromEntries(controller.logged("SurgeRefused").map(({ pod, msg }) => [pod, msg]));

test("each app moves as in its own rolling update, or as its PDB says, and no Deployment is written", async ({
  lab,
}) => {
  const [a, b] = await lab.group("blue");
  const { apps } = lab;
  await lab.disks.create("data");
  await Promise.all([
    apps.deployment("solo", on([a])),
    apps.deployment("pair", on([a, b])),
    apps.deployment("eight", on([a], 8)),
    apps.deployment("strict", { ...on([a], 4), ...STRICT }),
    apps.deployment("paused", on([a])).then(() => apps.change("paused", { paused: true })),
    apps.deployment("autoscaler", {
      ...on([a]),
      annotations: { "cluster-autoscaler.kubernetes.io/safe-to-evict": "false" },
    }),
    apps.deployment("one-writer", { ...on([a]), strategy: { maxSurge: 0, maxUnavailable: 1 } }),
    apps.deployment("recreate", { ...on([a]), strategy: "Recreate" }),
    apps.deployment("disk", { ...on([a]), spec: mounting("data") }),
    apps.statefulSet("db", on([a])),
    apps.deployment("max-one", { ...on([a], 8), budget: { maxUnavailable: 1 } }),
    apps.deployment("max-half", { ...on([a], 4), budget: { maxUnavailable: "50%" } }),
    apps.deployment("max-solo", { ...on([a]), budget: { maxUnavailable: 1 } }),
    apps.deployment("min-all", { ...on([a], 2), budget: { minAvailable: 2 } }),
    apps.deployment("min-share", { ...on([a], 4), budget: { minAvailable: "75%" } }),
  ]);

  const controller = await expectDrain(lab, a, {
    ...{ solo: [1, 2], pair: [2, 3], eight: [6, 10], strict: [4, 5], paused: [1, 2], autoscaler: [1, 2] },
    ...{ "one-writer": [0, 1], recreate: [0, 1], disk: [0, 1], db: [0, 1] },
    ...{ "max-one": [7, 10], "max-half": [2, 5], "max-solo": [1, 2], "min-all": [2, 3], "min-share": [3, 5] },
  });

  expect(refusals(controller)).toEqual({ "default/disk-0": expect.stringContaining("ReadWriteOnce") });
  expect(controller.logged("HoldLifted")).toEqual([]);
  // So an autoscaler or a GitOps tool has nothing to undo.
  const calls = await lab.plane.audit.calls({ user: CONTROLLER_USER });
  expect(calls.filter(({ uri, verb }) => uri.startsWith("/apis/apps/") && !["get", "list"].includes(verb))).toEqual([]);
});

test("with --surge annotated, only the apps that ask get a copy, and under any PDB", async ({ lab }) => {
  const [a] = await lab.group("blue");
  const asking = { ...on([a]), annotations: { "lastcall/surge": "true" } };
  await Promise.all([
    lab.apps.deployment("plain", on([a])),
    lab.apps.deployment("asking", { ...asking, ...on([a], 4) }),
    lab.apps.deployment("all", { ...asking, budget: { minAvailable: "100%" } }),
    lab.apps.deployment("zero", { ...asking, budget: { maxUnavailable: 0 } }),
    lab.apps.deployment("recreate", { ...asking, strategy: "Recreate" }),
  ]);

  const expected = { plain: [0, 1], asking: [4, 5], all: [1, 2], zero: [1, 2], recreate: [0, 1] } satisfies Ranges;
  const controller = await expectDrain(lab, a, expected, ["--surge", "annotated"]);

  expect(refusals(controller)).toEqual({ "default/recreate-0": expect.stringContaining("Recreate") });
});

test("under anti-affinity and spread, an app is one short only where the scheduler has no place for a copy", async ({
  lab,
}) => {
  // The fourth node shares the first one's zone.
  const [a, b, c, d] = await lab.group("blue", { desired: 4, zones: ["us-east-1a", "us-east-1b", "us-east-1c"] });
  const deploy = (app: string, machines: Machine[], rule: typeof apart | typeof spread, key?: string, more = {}) =>
    lab.apps.deployment(app, { ...on(machines), ...STRICT, spec: rule(app, key), ...more });
  await Promise.all([
    deploy("host-apart", [a, b, c], apart),
    deploy("zone-apart", [a, b], apart, ZONE),
    deploy("every-zone", [a, b, c], apart, ZONE),
    deploy("every-zone-pdb", [a, b, c], apart, ZONE, { budget: { maxUnavailable: 1 } }),
    deploy("host-even", [a, b, c, d], spread),
    deploy("host-spread", [a, a, b, c, d], spread),
    // The leaving node counts as a domain, so no other may have three.
    deploy("host-skewed", [a, b, b, c, c, d, d], spread),
    deploy("zone-spread", [a, b, c], spread, ZONE),
    deploy("zone-crowded", [a, a, b, c], spread, ZONE),
  ]);

  const controller = await expectDrain(lab, a, {
    ...{ "host-apart": [3, 4], "zone-apart": [2, 3], "every-zone": [2, 3], "every-zone-pdb": [2, 3] },
    ...{
      "host-even": [4, 5],
      "host-spread": [5, 6],
      "host-skewed": [6, 7],
      "zone-spread": [3, 4],
      "zone-crowded": [4, 5],
    },
  });

  expect(refusals(controller)["default/every-zone-0"]).toContain("cannot be scheduled");
});

test("under a quota, an app gets the copies that fit, and is one short if none does", async ({ lab }) => {
  const [a, b] = await lab.group("blue");
  const deploy = async (app: string, machines: Machine[], allowed: number, more = {}) => {
    const { spec, allow } = await quotaFor(lab, app);
    await lab.apps.deployment(app, { ...on(machines), spec, stopMs: 200, ...more });
    await allow(allowed);
  };
  await Promise.all([
    deploy("full", [a], 1),
    deploy("full-trio", [a, b, b], 3),
    deploy("full-pdb", [a, a, b], 3, { budget: { maxUnavailable: 1 } }),
    deploy("spare", [a, a, a], 4),
    deploy("spare-eager", [a, a, b], 4, { strategy: { maxUnavailable: 0, maxSurge: "100%" } }),
    deploy("spare-pdb", [a, a, a], 4, { budget: { minAvailable: 3 } }),
  ]);

  // A quota that is asked for two pods at once can let one too many in. It then looks lowered, which holds the node
  // until the surge is tried again: 15 s with this flag.
  const flags = ["--room-timeout", "1m"];
  const any = expect.any(Number);
  const expected: Ranges = {
    ...{ full: [0, 1], "full-trio": [2, 3], "full-pdb": [2, any] },
    ...{ spare: [3, 4], "spare-eager": [3, any], "spare-pdb": [3, 4] },
  };
  const controller = await expectDrain(lab, a, expected, flags);

  expect(refusals(controller)["default/full-0"]).toContain("quota");
});

test("an Argo Rollout moves as a Deployment does, and its pods keep the label that its Services select", async ({
  lab,
}) => {
  const [a] = await lab.group("blue");
  const canary = (pace = {}, more = {}) => ({ rolloutSpec: { strategy: { canary: pace }, ...more } });
  const workloadRef = { apiVersion: "apps/v1", kind: "Deployment", name: "template" };
  const quota = await quotaFor(lab, "full");
  await Promise.all([
    lab.apps.rollout("solo", { ...on([a]), ...canary({ maxUnavailable: 0 }) }),
    lab.apps.rollout("four", { ...on([a], 4), ...canary() }),
    lab.apps.rollout("one-writer", { ...on([a]), ...canary({ maxSurge: 0, maxUnavailable: 1 }) }),
    lab.apps.rollout("blue-green", { ...on([a, a]), rolloutSpec: { strategy: { blueGreen: { activeService: "a" } } } }),
    lab.apps.rollout("by-ref", { ...on([a], 2), ...canary({}, { workloadRef, selector: null, template: null }) }),
    lab.apps.rollout("full", { ...on([a]), ...canary(), spec: quota.spec }).then(() => quota.allow(1)),
    lab.apps.rollout("max-solo", { ...on([a]), ...canary(), budget: { maxUnavailable: 1 } }),
    lab.apps.rollout("max-one", { ...on([a], 4), ...canary(), budget: { maxUnavailable: 1 } }),
    lab.apps.rollout("min-all", { ...on([a], 2), ...canary(), budget: { minAvailable: 2 } }),
    lab.apps.rollout("min-share", { ...on([a], 2), ...canary(), budget: { minAvailable: "75%" } }),
  ]);

  // Its PDB allows the first eviction only if that arrives before the PDB has counted the surged pod's new owner.
  const maxOne = [expect.toBeOneOf([3, 4]), 5];
  await expectDrain(lab, a, {
    ...{ solo: [1, 2], four: [3, 5], "one-writer": [0, 1], "blue-green": [2, 4], "by-ref": [2, 3], full: [0, 1] },
    ...{ "max-solo": [1, 2], "max-one": maxOne, "min-all": [2, 3], "min-share": [2, 3] },
  });

  const stopped = lab.cluster.kubelet.stops.map(({ pod }) => pod.metadata);
  expect(stopped.filter(({ labels }) => !labels[ROLLOUT_HASH_LABEL])).toEqual([]);
  // No copy was thrown away in place of the pod that it stood in for.
  expect(stopped.map(({ name }) => name).filter((name) => name.includes("-first-"))).toEqual([]);
});
