/** The workloads of a random run. */
import { hash } from "node:crypto";
import * as fc from "fast-check";
import { type App, HOSTNAME_LABEL, hasReplicaSets } from "./world/app.ts";
import { MINUTE, SECOND } from "./world/clock.ts";
import { Random } from "./world/random.ts";
import { BALANCER_CONTROLLER } from "./world/target-gates.ts";

type Traits = Omit<App, "name">;

/** Nothing at all `plain` times as often as any one of the traits. */
const perhaps = (plain: number, ...traits: Traits[]) =>
  fc.oneof(
    { arbitrary: fc.constant<Traits>({}), weight: plain },
    { arbitrary: fc.constantFrom(...traits), weight: traits.length },
  );

const together = (...parts: fc.Arbitrary<Traits>[]) =>
  fc.tuple(...parts).map((each): Traits => Object.assign({}, ...each));

const SHARED_BUDGET = { name: "shared", budget: 1 };

const anyPod = together(
  fc.record({
    graceMs: fc.constantFrom(30 * SECOND, 30 * SECOND, SECOND, 150 * SECOND, 10 * MINUTE),
    stopMs: fc.constantFrom(SECOND, 20 * SECOND, 100 * SECOND),
    startMs: fc.constantFrom(2 * SECOND, 15 * SECOND),
  }),
  perhaps(
    14,
    { annotations: { "lastcall/surge": "true" } },
    { annotations: { "lastcall/surge": "false" } },
    { annotations: { "karpenter.sh/do-not-disrupt": "true" } },
    { firstPodAnnotations: { "cluster-autoscaler.kubernetes.io/safe-to-evict": "false" } },
    { annotations: { "lastcall/drain": "best-effort" } },
  ),
);

const anyReplicas = together(
  anyPod,
  fc.record({ replicas: fc.constantFrom(1, 1, 2, 3, 4, 5, 8) }),
  perhaps(
    10,
    { budgets: [1] },
    { budgets: [1] },
    { budgets: [2] },
    { budgets: [0] },
    { budgets: [1, 1] },
    { budgets: [{ minAvailable: 1 }] },
    { sharedBudget: SHARED_BUDGET },
    { sharedBudget: SHARED_BUDGET },
  ),
  perhaps(8, { critical: true }, { toleratesAll: true }, { finalizer: true }, { volume: true }),
  perhaps(
    14,
    { neverReady: true },
    { broken: { as: "crash", replicas: 1 } },
    { broken: { as: "unready", replicas: 2 } },
    { broken: { as: "crash", newPods: true } },
    { broken: { as: "no-image", newPods: true } },
    { broken: { as: "unready", newPods: true } },
  ),
  // A node has four CPUs.
  perhaps(8, { cpuMillis: 1000 }, { cpuMillis: 2500 }),
  perhaps(20, { antiAffinity: true }, { nodeSelector: { [HOSTNAME_LABEL]: "node-1" } }),
);

const warmsUp = perhaps(4, { minReadyMs: 10 * SECOND });

const deployment = fc
  .tuple(
    together(
      anyReplicas,
      warmsUp,
      perhaps(4, { kind: "Rollout" }),
      perhaps(3, { keepsNoHistory: true }),
      perhaps(
        5,
        { maxUnavailable: { count: 0 } },
        { maxUnavailable: { percent: 0 }, maxSurge: { count: 1 } },
        { maxUnavailable: { percent: 50 } },
        { maxUnavailable: { count: 1 }, maxSurge: { count: 0 } },
        { recreates: true },
      ),
      perhaps(16, { webhook: "denies" }, { webhook: "fails" }, { webhook: "keeps-labels" }, { paused: true }),
    ),
    fc.constantFrom(false, false, false, false, false, false, true),
  )
  .map(
    ([traits, hasFullQuota]): Traits => ({
      kind: "ReplicaSet",
      ...traits,
      ...(hasFullQuota && { quota: traits.replicas }),
    }),
  );

const statefulSet = together(
  fc.constant({ kind: "StatefulSet" }),
  anyReplicas,
  warmsUp,
  perhaps(1, { parallel: true }),
);

const REPLACEABLE = { "lastcall/local-data": "replaceable" };

const database = together(
  fc.record({
    kind: fc.constant("StatefulSet"),
    replicas: fc.constantFrom(1, 2, 3, 3),
    disk: fc.constantFrom("local", "local", "host-path"),
    startMs: fc.constantFrom(2 * SECOND, 40 * SECOND),
  }),
  perhaps(2, { labels: REPLACEABLE, rebuildMs: 10 * SECOND }, { annotations: REPLACEABLE }),
  perhaps(2, { budgets: [1] }, { budgets: [2] }),
  perhaps(1, { parallel: true }),
);

const work = together(
  fc.record({
    kind: fc.constantFrom("Bare", "Job"),
    replicas: fc.constantFrom(1, 3),
    workMs: fc.constantFrom(90 * SECOND, 5 * MINUTE, 120 * MINUTE),
    backoffLimit: fc.constantFrom(0, 0, 1, 6),
  }),
  anyPod,
);

/** Two StatefulSets of one replica, whose PDB forgets each while it has no pod. */
const pair = together(
  fc.constant({ kind: "StatefulSet", replicas: 1, sharedBudget: { name: "pair", budget: 1 } }),
  fc.record({ recreateMs: fc.constantFrom(0, 2 * SECOND), startMs: fc.constantFrom(2 * SECOND, 15 * SECOND) }),
).map((traits) => [traits, traits]);

const custom = together(fc.constant({ kind: "Custom" }), anyReplicas, perhaps(1, { recreateMs: 12 * SECOND }));

const other = together(
  fc.record({ kind: fc.constantFrom("DaemonSet", "Static", "Bare", "Job"), replicas: fc.integer({ min: 1, max: 4 }) }),
  anyPod,
  fc.record({ avoidsTaints: fc.boolean() }),
);

const servingDaemonSet = together(
  fc.record({ kind: fc.constant("DaemonSet"), avoidsTaints: fc.boolean() }),
  fc.record({ service: fc.constantFrom("cluster-ip", "cluster-ip", "headless", "own-node") }),
  anyPod,
  perhaps(4, { critical: true }, { budgets: [0] }),
);

const app = fc.oneof(
  { arbitrary: deployment, weight: 6 },
  { arbitrary: database, weight: 1 },
  { arbitrary: work, weight: 1 },
  { arbitrary: pair, weight: 1 },
  { arbitrary: statefulSet, weight: 1 },
  { arbitrary: custom, weight: 1 },
  { arbitrary: other, weight: 2 },
  { arbitrary: servingDaemonSet, weight: 1 },
);

/** These come from a stream of their own, seeded by the apps, so that they shift no other draw of a seed. */
function withRarerTraits(list: readonly App[]): App[] {
  const random = new Random(hash("sha256", JSON.stringify(list), "buffer").readUInt32BE());
  const dressed = list.map((each): App => {
    const hasTemplate = hasReplicaSets(each) || each.kind === "StatefulSet";
    return {
      ...each,
      ...(hasTemplate && random.chance(0.1) && { resizedCpuMillis: each.cpuMillis ? 100 : 1500 }),
      ...(hasReplicaSets(each) && random.chance(0.1) && { targetGate: random.chance(0.7) ? "Ignore" : "Fail" }),
      ...((each.budgets || each.sharedBudget) && random.chance(0.08) && { budgetSelectsJob: true }),
      ...(each.kind === "Job" && random.chance(0.4) && { replacesOnlyFailed: true }),
    };
  });
  if (!dressed.some(({ targetGate }) => targetGate)) return dressed;
  return [...dressed, { ...BALANCER_CONTROLLER, ...(random.chance(0.4) && { broken: { as: "crash", replicas: 2 } }) }];
}

export const apps = fc
  .array(app, { minLength: 1, maxLength: 4 })
  .map((list) => withRarerTraits(list.flat().map((traits, index): App => ({ name: `app${index}`, ...traits }))));
