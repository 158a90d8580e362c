/** What other pods need in order to stop goes after them, on every way out. */
import { expect, test } from "vitest";
import type { App } from "../world/app.ts";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import { release } from "../world/controls.ts";
import type { NodeApp } from "../world/operators.ts";
import { app, policyFixture } from "./fixture.ts";

const ENGINE: NodeApp = { name: "engine", kind: "Custom", agent: "node" };
const SHIPPER: App = { name: "logs", kind: "DaemonSet", agent: "logs", stopMs: 3 * SECOND };
const database = (options: Partial<App> = {}) =>
  app("db", [0], { kind: "StatefulSet", volume: true, stopMs: 25 * SECOND, ...options });

async function onFirstNode(options: Parameters<typeof policyFixture>[0]) {
  const s = await policyFixture(options);
  const [a] = s.ids;
  const { name: nodeName } = s.world.api.nodeOf(a);
  /** Such as `db told` and `db gone`, for the pods that the node has now. */
  const story: string[] = [];
  const first = new Set(s.world.api.podsOn(nodeName).map(({ uid }) => uid));
  s.world.api.pods.listeners.add(({ before, after }) => {
    const what = !after ? "gone" : after.stopping && !before?.stopping && "told";
    if (what && first.has(before.uid)) story.push(`${before.labels.app.split(".")[0]} ${what}`);
  });
  s.cloud.on("poweredOff", ({ id }) => id === a && story.push("power off"));
  return { ...s, a, story };
}

type Fixture = Awaited<ReturnType<typeof onFirstNode>>;

const WAYS_OUT: [string, object, (s: Fixture) => unknown][] = [
  ["a scale-in", {}, (s) => s.cloud.scaleIn(s.a)],
  ["a Spot warning", {}, (s) => s.cloud.interruptSpot(s.a)],
  ["--drain-deadline", { drainDeadline: "2m" }, (s) => s.cloud.scaleIn(s.a)],
  [
    "lastcall release",
    {},
    async (s) => {
      s.cloud.scaleIn(s.a);
      await s.pass(30 * MINUTE);
      expect(s.story).toEqual([]);
      release(s.world, s.a);
    },
  ],
];

test.for(WAYS_OUT)("after %s, a storage engine and a log shipper outlast the pod that uses them", async (way) => {
  const [name, flags, leave] = way;
  const db = database({ budgets: name === "a scale-in" ? [] : [0], stopMs: 20 * SECOND });
  const s = await onFirstNode({ apps: [db, SHIPPER], nodeApps: [ENGINE], flags });
  await leave(s);
  await s.untilGone(s.a);
  expect(s.story).toEqual(["db told", "db gone", "engine told", "engine gone", "logs told", "logs gone", "power off"]);
});

test("on Spot, a pod that uses all its time has its engine and its shipper until the last five seconds", async () => {
  const db = database({ budgets: [0], graceMs: HOUR, stopMs: HOUR });
  const s = await onFirstNode({ apps: [db, SHIPPER], nodeApps: [ENGINE] });
  s.cloud.interruptSpot(s.a);
  await s.pass(113 * SECOND);
  expect(s.story).toEqual(["db told"]);
  await s.pass(4 * SECOND);
  expect(s.story).toEqual(expect.arrayContaining(["engine told", "logs told"]));
});

test.for([
  ["is known as one", ENGINE],
  ["looks like any other pod", { name: "engine", kind: "Custom" } as const],
])("a guarded engine that %s, and a system-critical user of it, do not wait for each other", async ([, engine]) => {
  const s = await onFirstNode({ apps: [database({ critical: true })], nodeApps: [{ ...engine, isGuarded: true }] });
  for (const { uid } of s.world.api.pods.all())
    if (!("agent" in engine)) s.world.api.pods.update(uid, { placement: [] });
  s.cloud.scaleIn(s.a);
  await s.pass(45 * SECOND);
  expect(s.story).toEqual(["db told", "db gone", "engine told", "engine gone", ...s.story.slice(4)]);
  expect(s.logged("WaitCapped")).toEqual([]);
});

test.for([
  ["a PDB that allows nothing", { budgets: [0] }],
  ["its work", { kind: "Job", workMs: HOUR, backoffLimit: 0 }],
  ["its local data", { kind: "StatefulSet", disk: "local" }],
] as const)("a system-critical pod does not wait behind a pod that is held by %s", async ([, options]) => {
  const s = await onFirstNode({ apps: [app("stuck", [0], options), app("dns", [0, 1], { critical: true })] });
  s.cloud.scaleIn(s.a);
  await s.pass(15 * SECOND);
  expect(s.story).toEqual(["dns told", "dns gone"]);
});

test("DaemonSets stop by rank: endpoints, then those that collect from them, and never the node's own network", async () => {
  const daemon = (name: string, options: Partial<App>): App => ({
    name,
    kind: "DaemonSet",
    avoidsTaints: true,
    ...options,
  });
  const s = await onFirstNode({
    apps: [
      daemon("dns", { critical: true, service: "cluster-ip" }),
      daemon("cni", { agent: "node" }),
      daemon("proxy", { critical: true }),
      { ...SHIPPER, critical: true, service: "cluster-ip", avoidsTaints: true },
      daemon("traces", { stopMs: 5 * SECOND }),
      daemon("edge", { service: "cluster-ip", stopMs: 10 * SECOND }),
    ],
  });
  s.cloud.scaleIn(s.a);
  await s.until(() => s.story.includes("power off"));
  const told = s.story.filter((line) => line.endsWith("told"));
  expect([told[0], told.slice(1, 3).sort(), told[3]]).toEqual(["edge told", ["logs told", "traces told"], "dns told"]);
  expect(s.story.filter((line) => !told.includes(line))).toEqual([
    "edge gone",
    "logs gone",
    "traces gone",
    "dns gone",
    "power off",
  ]);
});
