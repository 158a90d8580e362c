/** Add-ons as their makers ship them, beside a drain. */
import { expect, test } from "vitest";
import type { NodeView } from "../../../src/core/model/cluster.ts";
import type { App } from "../world/app.ts";
import { MINUTE, SECOND } from "../world/clock.ts";
import { app, FOREVER_MS, group, policyFixture } from "./fixture.ts";

const INTOLERANT: App = { name: "dns", kind: "DaemonSet", critical: true, avoidsTaints: true };

/** cluster-autoscaler models an ASG's next node on any that is Ready and uncordoned, and keeps the model once the ASG is empty. */
const taintsOfModel = ({ cordoned, taints }: NodeView) =>
  taints.filter(({ key, effect }) => !cordoned && effect === "NoSchedule" && !key.startsWith("status-taint."));

test("a leaving node that has no cordon yet takes no pod, and does not keep cluster-autoscaler from growing its ASG", async () => {
  const db = app("db", [0], { kind: "StatefulSet", cpuMillis: 3000 });
  const groups = [group("blue", { desired: 1 }), group("green", { desired: 1 })];
  const s = await policyFixture({ groups, apps: [db, app("big", [1], { cpuMillis: 3000 })] });
  const [a] = s.ids;
  s.cloud.setDesired("blue", 0);
  await s.pass(MINUTE);
  s.world.workloads.apply({ name: "late", fits: ({ instanceId }) => instanceId === a });
  await s.pass(MINUTE);
  expect([s.world.api.nodeOf(a).cordoned, s.podNamed("late-1").nodeName]).toEqual([false, undefined]);

  s.cloud.setDesired("green", 2);
  await s.untilGone(a);
  expect(s.world.api.nodes.history.flatMap(({ after }) => (after ? taintsOfModel(after) : []))).toEqual([]);
});

test("Longhorn's engine, whose restartPolicy is Never, is not left to finish", async () => {
  const labels = { "longhorn.io/component": "instance-manager" };
  const s = await policyFixture({
    apps: [app("db", [0], { kind: "StatefulSet", volume: true })],
    nodeApps: [{ name: "engine", kind: "Custom", agent: "node", isGuarded: true, workMs: FOREVER_MS, labels }],
  });
  s.cloud.scaleIn(s.ids[0]);
  await s.pass(2 * MINUTE);
  expect(s.isWaiting(s.ids[0])).toBe(false);
});

test("Mountpoint's pod outlasts a log shipper that writes to its bucket, and holds no node", async () => {
  // It ignores SIGTERM until its volume is unmounted.
  const mount = {
    ...({ name: "mount", kind: "Custom", toleratesAll: true, graceMs: 10 * MINUTE, stopMs: 10 * MINUTE } as const),
    annotations: { "cluster-autoscaler.kubernetes.io/daemonset-pod": "true" },
  };
  const shipper: App = { name: "logs", kind: "DaemonSet", agent: "logs", stopMs: 5 * SECOND };
  const s = await policyFixture({ apps: [shipper], nodeApps: [mount] });
  s.cloud.scaleIn(s.ids[0]);
  await s.pass(MINUTE);
  expect([s.evicted(), s.isWaiting(s.ids[0])]).toEqual([["logs-1"], false]);
});

test("the brake moves failed pods back although another new node is leaving with no cordon", async () => {
  const s = await policyFixture({ apps: [app("web", [0, 1, 2, 0]), INTOLERANT] });
  s.world.kubelets.podFault = { as: "crash", apps: ["web"] };
  s.startRefresh({ InstanceWarmup: 60, MinHealthyPercentage: 100, MaxHealthyPercentage: 200 });
  const id = await s.untilLaunched();
  const { name } = await s.until(() => s.world.api.nodeOf(id));
  s.world.workloads.apply({ name: "db", kind: "StatefulSet", disk: "local", fits: (node) => node.name === name });
  await s.until(() => s.readyCount("db") === 1);
  s.cloud.scaleIn(id);
  await s.until(() => s.logged("BrakeApplied")[0], 15 * MINUTE);
  await s.pass(10 * MINUTE);
  expect(s.world.workloads.podsOf("web").filter(({ ready }) => ready).length).toBeGreaterThanOrEqual(4);
});
