import { expect, test } from "vitest";
import { ApiError } from "../../../src/core/model/errors.ts";
import { DRAIN } from "../fixture.ts";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import type { App } from "../world/workloads.ts";
import { app, CONTINUED, group, policyFixture, UNTIL_TOLD } from "./fixture.ts";

const ENABLE_EVICTION = "cluster-autoscaler.kubernetes.io/enable-ds-eviction";
const THEIR_HOOK = { name: "backup", timeoutSeconds: 3600 };

const daemon = (name: string, options: Partial<App> = {}): App => ({
  ...{ name, kind: "DaemonSet", service: "cluster-ip", avoidsTaints: true, stopMs: 5 * SECOND },
  ...options,
});
const TOLERANT = { avoidsTaints: false };

async function withDaemons(apps: App[], options = {}) {
  const s = await policyFixture({ apps, ...options });
  const { api, clock } = s.world;
  const [a] = s.ids;
  const { name: nodeName } = api.nodeOf(a);
  const podsOn = () => api.podsOn(nodeName).filter(({ owner }) => owner?.kind === "DaemonSet");
  /** The apps that have a ready endpoint on the first node. */
  const serving = () => podsOn().flatMap(({ ready, stopping, labels }) => (ready && !stopping ? labels.app : []));
  const servingAtPowerOff: string[] = [];
  s.cloud.on("poweredOff", ({ id }) => id === a && servingAtPowerOff.push(...serving()));
  const untilReleased = async () => {
    await s.until(() => s.endings(a).length > 0, HOUR);
    return clock.now();
  };
  const evictedApps = () => s.evictions.flatMap(({ pod, from }) => (from === a ? pod.split("-")[0] : []));
  return { ...s, a, podsOn, serving, servingAtPowerOff, untilReleased, evictedApps };
}

test("a pod behind a Service serves until the node is empty and --release-delay has passed, and is gone by the release", async () => {
  const s = await withDaemons([app("web", [0], UNTIL_TOLD), daemon("edge"), daemon("logs", { service: undefined })], {
    flags: { releaseDelay: "20s", surge: "off" },
  });

  s.cloud.scaleIn(s.a);
  await s.pass(15 * MINUTE);
  s.finish("web-1");
  await s.pass(19 * SECOND);
  expect(s.serving()).toEqual(["edge", "logs"]);
  await s.untilReleased();

  expect(s.podsOn()).toEqual([]);
  expect(s.logged("DaemonPodEvicted")).toMatchObject([{ pod: "default/edge-1" }, { pod: "default/logs-1" }]);
});

test("--daemonset-eviction off leaves it running", async () => {
  const s = await withDaemons([daemon("edge")], { flags: { daemonsetEviction: "off" } });

  s.cloud.scaleIn(s.a);
  await s.untilGone(s.a);

  expect(s.servingAtPowerOff).toEqual(["edge"]);
});

test("DaemonSets that only serve their node do not delay the release", async () => {
  const timeToRelease = async (daemonsetEviction: string) => {
    const s = await withDaemons([daemon("cni", { service: undefined, agent: "node" })], {
      flags: { daemonsetEviction },
    });
    s.cloud.scaleIn(s.a);
    return (await s.untilLogged("Released")).elapsedMs;
  };

  expect(await timeToRelease("auto")).toBeLessThanOrEqual((await timeToRelease("off")) + 100);
});

test("a system-critical pod serves until the others have stopped", async () => {
  const s = await withDaemons([daemon("dns", { critical: true }), daemon("edge", UNTIL_TOLD)]);

  s.cloud.scaleIn(s.a);
  await s.pass(5 * MINUTE);
  expect(s.serving()).toEqual(["dns"]);
  s.finish("edge-1");
  await s.untilReleased();

  expect(s.podsOn()).toEqual([]);
});

test("a pod that tolerates every taint is no endpoint from its eviction on, even through a change of leader", async () => {
  const groups = [group("blue", { hooks: [DRAIN, THEIR_HOOK] })];
  const s = await withDaemons([daemon("edge", { ...TOLERANT, startMs: 20 * SECOND })], { groups, replicas: 2 });
  await s.until(() => s.serving().length === 1);
  s.cloud.scaleIn(s.a);
  await s.untilReleased();

  expect(await s.pass(MINUTE, () => s.serving().length > 0)).toBe(false);
  s.world.leader().kill();
  await s.pass(MINUTE);
  expect(await s.pass(MINUTE, () => s.serving().length > 0)).toBe(false);
  s.onBlue("CompleteLifecycleAction", {
    InstanceId: s.a,
    LifecycleHookName: "backup",
    LifecycleActionResult: "CONTINUE",
  });
  await s.untilGone(s.a);

  expect(s.servingAtPowerOff).toEqual([]);
  expect(s.logged("DaemonPodEvicted")).toHaveLength(1);
});

test("a leader that takes over after the release evicts them at once, however slowly it reads the other ASGs", async () => {
  const groups = [group("blue"), group("green", { warmPool: { reuse: true } })];
  const s = await withDaemons([daemon("edge", { ...TOLERANT, startMs: 10 * SECOND })], {
    ...{ groups, replicas: 2, latencyMs: 300, switches: { proceedMs: 25 * SECOND } },
  });
  s.cloud.scaleIn(s.a);
  await s.untilReleased();
  await s.pass(2 * SECOND);

  s.world.leader().stop();
  await s.untilGone(s.a);

  expect(s.servingAtPowerOff).toEqual([]);
});

test("its successors are left alone once the machine has stayed on for ten minutes", async () => {
  const s = await withDaemons([daemon("edge", TOLERANT)], { groups: [group("blue", { hooks: [DRAIN, THEIR_HOOK] })] });

  s.cloud.scaleIn(s.a);
  await s.pass(11 * MINUTE);
  const evictions = s.evictions.length;
  await s.pass(10 * MINUTE);

  expect(s.serving()).toEqual(["edge"]);
  expect(s.evictions).toHaveLength(evictions);
});

test("an instance that returns from a warm pool gets its pods back, and keeps them", async () => {
  const blue = group("blue", { desired: 1, max: 1, warmPool: { reuse: true } });
  const s = await withDaemons([daemon("edge"), daemon("dns", TOLERANT)], { groups: [blue, group("green")] });
  s.cloud.setDesired("blue", 0);
  await s.until(() => s.cloud.instance(s.a).state === "Warmed:Stopped");
  expect(s.servingAtPowerOff).toEqual([]);

  s.cloud.setDesired("blue", 1);
  await s.until(() => s.serving().length === 2, 2 * MINUTE);

  expect(await s.pass(15 * MINUTE, () => s.serving().length < 2)).toBe(false);
});

test("a new leader does not take an instance on its way to a warm pool for one that has been released", async () => {
  const blue = group("blue", { desired: 1, max: 1, warmPool: { reuse: true } });
  const s = await withDaemons([daemon("edge", { replicas: 4, budgets: [0] })], {
    ...{ groups: [blue, group("green")], replicas: 2, latencyMs: 20 },
  });
  s.cloud.setDesired("blue", 0);
  await s.untilLogged("Waiting", { blocker: "daemon-pod" });

  s.world.leader().stop();
  await s.untilLogged("ForcedDeletion");

  expect(s.endings(s.a)).toMatchObject([CONTINUED]);
});

test("an annotated pod that comes back is evicted once", async () => {
  const logs = daemon("logs", { ...TOLERANT, service: "headless", annotations: { [ENABLE_EVICTION]: "true" } });
  const s = await withDaemons([logs], { groups: [group("blue", { hooks: [DRAIN, THEIR_HOOK] })] });

  s.cloud.scaleIn(s.a);
  await s.pass(2 * MINUTE);

  expect([s.evictedApps(), s.serving()]).toEqual([["logs"], ["logs"]]);
});

test("a PDB that allows nothing holds the node for 15 s, and its pod is deleted only after the release", async () => {
  const s = await withDaemons([daemon("edge", { replicas: 3, budgets: [0] })]);

  s.cloud.scaleIn(s.a);
  await s.pass(14 * SECOND);
  expect([s.endings(s.a), s.serving()]).toEqual([[], ["edge"]]);
  await s.pass(5 * SECOND);

  expect([s.endings(s.a), s.serving()]).toMatchObject([[CONTINUED], []]);
  const events = s.reports.map(({ event }) => event);
  expect(events.filter((event) => ["WaitCapped", "Released", "ForcedDeletion"].includes(event))).toEqual([
    ...["WaitCapped", "Released", "ForcedDeletion"],
  ]);
});

test("a pod that never finishes stopping holds the node only for its grace period", async () => {
  const s = await withDaemons([daemon("edge", { graceMs: 20 * SECOND })]);
  s.world.kubelets.kill(s.a);

  s.cloud.scaleIn(s.a);
  const { elapsedMs } = await s.untilLogged("Released");

  expect(s.evictedApps()).toEqual(["edge"]);
  expect(elapsedMs).toBeGreaterThan(20 * SECOND);
  expect(elapsedMs).toBeLessThan(30 * SECOND);
});

test("a node that is not Ready is released with no eviction", async () => {
  const s = await withDaemons([daemon("edge")]);
  s.world.kubelets.kill(s.a);
  await s.pass(MINUTE);

  s.cloud.scaleIn(s.a);

  expect((await s.untilLogged("Released")).elapsedMs).toBeLessThan(5 * SECOND);
  expect(s.evictedApps()).toEqual([]);
});

test("Services that cannot be listed hold the node until they can", async () => {
  const s = await withDaemons([daemon("edge")]);
  const { services } = s.world.workloads;
  s.world.workloads.services = () => {
    throw new ApiError({ service: "kubernetes", action: "list services", kind: "unavailable" } as never, "timed out");
  };

  s.cloud.scaleIn(s.a);
  await s.pass(20 * MINUTE);
  expect(s.isWaiting(s.a)).toBe(true);
  s.world.workloads.services = services;
  await s.untilGone(s.a);

  expect(s.servingAtPowerOff).toEqual([]);
});

test("on Spot, pods serve until their grace period before the power cut, though the node is not empty", async () => {
  const apps = [
    app("web", [0], UNTIL_TOLD),
    daemon("edge"),
    daemon("mesh", TOLERANT),
    daemon("dns", { critical: true }),
  ];
  const s = await withDaemons(apps);

  s.cloud.interruptSpot(s.a);
  await s.pass(80 * SECOND);
  expect(s.serving()).toEqual(["edge", "mesh", "dns"]);
  await s.pass(20 * SECOND);
  expect(s.serving()).toEqual(["dns"]);
  await s.untilGone(s.a);

  expect(s.servingAtPowerOff).toEqual([]);
  expect(s.evictedApps().filter((name) => name === "edge")).toHaveLength(1);
});

test("lastcall's last replica completes the hook of its own node, and leaves the system-critical pods running", async () => {
  const s = await withDaemons([daemon("edge"), daemon("cni", { ...TOLERANT, critical: true })], {
    ...{ groups: [group("blue", { desired: 1 })], inCluster: true },
  });

  s.cloud.scaleIn(s.a);
  await s.untilReleased();

  expect(s.endings(s.a)).toMatchObject([CONTINUED]);
  expect(s.evictedApps().filter((name) => name !== "lastcall")).toEqual(["edge"]);
});
