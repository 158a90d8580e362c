import { expect, test } from "vitest";
import { BLEMISHES, FAULTS, oneIn } from "../lab/azure/model.ts";
import { aksWorld } from "./aks-world.ts";
import { HOUR, MINUTE } from "./world/clock.ts";

const steps = ({ actions }) => actions.filter(({ kind }) => kind === "resize");
const stepTexts = (run) => steps(run).map(({ poolName, size, minute }) => `${poolName}=${size} at ${minute}`);

test("5 pools of 998 and 10 system nodes reach 5,000 Ready with 3% failing, within 200 calls a minute", {
  tags: "slow",
}, async ({ annotate }) => {
  const { aks, arm, nodes, grow } = await aksWorld();
  aks.faultOf = oneIn(33);
  arm.callsPerMinute = 200;

  const run = await grow({ a: 998, b: 998, c: 998, d: 998, e: 998 });

  expect(run.result).toBe("done");
  expect([...nodes.values()].filter(({ ready }) => ready)).toHaveLength(5000);
  expect([...aks.pools.keys()].flatMap(aks.vmsOf).map(({ fault }) => fault)).toEqual(Array(5000).fill(undefined));
  expect(aks.deleted.length).toBeGreaterThanOrEqual(150);
  expect(new Set(aks.deleted.map(({ fault }) => fault))).toEqual(new Set(FAULTS));
  expect(arm.calls.filter(({ status }) => status >= 400)).toEqual([]);
  const perMinute = Map.groupBy(arm.calls, ({ atMs }) => Math.floor(atMs / MINUTE)).values();
  const busiest = Math.max(...perMinute.map(({ length }) => length));
  await annotate(
    `${run.minutes} minutes, ${aks.deleted.length} replaced, ${arm.calls.length} calls, ${arm.writes().length} writes, ${busiest} in the busiest minute`,
  );
});

test("each pool steps once an interval, and the pools are spread over it", async () => {
  const { grow } = await aksWorld();
  const run = await grow({ a: 25, b: 25 }, { pace: { step: 10, intervalMs: 10 * MINUTE } });
  expect(stepTexts(run)).toEqual(["a=10 at 0", "b=10 at 5", "a=20 at 10", "b=20 at 15", "a=25 at 20", "b=25 at 25"]);
});

test("no step is taken while too many machines are joining", async () => {
  const { aks, grow } = await aksWorld();
  aks.createMs = 8 * MINUTE;
  const run = await grow({ a: 10, b: 10, c: 10 }, { pace: { step: 10, intervalMs: 0, maxJoining: 20 } });
  expect(stepTexts(run)).toEqual(["a=10 at 0", "b=10 at 0.5", "c=10 at 8"]);
});

test("a 429 is sat out, and slows the looks that follow", async () => {
  const { arm, grow } = await aksWorld();
  arm.throttles = () => arm.calls.length === 0;
  const run = await grow({ a: 5 });
  const looks = arm.calls.filter(({ path, status }) => path.endsWith("/prod") && status === 200);
  expect(run.result).toBe("done");
  expect(looks[1].atMs - looks[0].atMs).toBe(MINUTE);
});

test("nothing is changed until the cluster has settled", async () => {
  const { aks, clock, grow, spoil } = await aksWorld();
  spoil(aks.addPool("a", 2)[0], "bootstrap");
  aks.state = "Upgrading";
  clock.after(HOUR, () => Object.assign(aks, { state: "Succeeded" }));
  const run = await grow({ a: 5 });
  expect(run.result).toBe("done");
  expect(run.actions[0].minute).toBe(60);
});

test("a scale set is repaired only when it has settled, and gets its capacity back after the deletion", async () => {
  const { aks, clock, grow, spoil, soundIn } = await aksWorld();
  spoil(aks.addPool("a", 3)[1], "provisioning");
  const { set } = aks.pool("a");
  set.state = "Updating";
  clock.after(5 * MINUTE, () => Object.assign(set, { state: "Failed" }));
  const run = await grow({ a: 3 });
  expect(run.actions.map(({ kind, minute }) => `${kind} at ${minute}`)).toEqual(["remove at 5", "restore at 6"]);
  expect(soundIn("a")).toBe(3);
});

test.for(BLEMISHES)("a Ready Node wins over what Azure says of its machine (%s)", async (blemish) => {
  const { aks, grow } = await aksWorld();
  aks.addPool("a", 3)[0].blemish = blemish;
  expect(await grow({ a: 3 })).toMatchObject({ result: "done", actions: [] });
});

test.for(["failed-update", "extension-updating", "extension-failed"] as const)(
  "a running machine gets the whole join timeout to register (%s)",
  async (blemish) => {
    const { aks, clock, nodes, grow } = await aksWorld();
    const [slow] = aks.addPool("a", 3);
    slow.blemish = blemish;
    nodes.delete(slow.nodeName);
    clock.after(9 * MINUTE, () => aks.emit("booted", slow));
    expect(await grow({ a: 3 })).toMatchObject({ result: "done", actions: [] });
  },
);

test("an old failure does not condemn a machine whose Node is NotReady for a moment", async () => {
  const { aks, clock, nodes, grow } = await aksWorld();
  const [vm] = aks.addPool("a", 3);
  vm.blemish = "bootstrap-failed";
  nodes.get(vm.nodeName).ready = false;
  clock.after(2 * MINUTE, () => Object.assign(nodes.get(vm.nodeName), { ready: true }));
  expect(await grow({ a: 3 })).toMatchObject({ result: "done", actions: [] });
});

test("a pool that was not named is neither read nor changed", async () => {
  const { aks, arm, grow, spoil } = await aksWorld();
  spoil(aks.vmsOf("system")[0], "bootstrap");
  expect((await grow({ a: 2 })).result).toBe("done");
  expect(arm.calls.filter(({ path }) => path.includes("system"))).toEqual([]);
});

test.for([true, false])("repair works under lockdown (a deletion lowers the count: %s)", async (lowers) => {
  const { aks, grow, soundIn } = await aksWorld();
  Object.assign(aks, { isLockedDown: true, deletionLowersCount: lowers, faultOf: oneIn(5) });
  expect((await grow({ a: 25 }, { pace: { step: 10 } })).result).toBe("done");
  expect([soundIn("a"), aks.vmsOf("a").length, aks.pool("a").settings.count]).toEqual([25, 25, 25]);
});

test("a pool whose scale set holds fewer machines than AKS has on record gets them back through AKS", async () => {
  const { aks, clock, grow, soundIn } = await aksWorld();
  const [{ instanceId }] = aks.addPool("a", 4);
  aks.deleteInstances(aks.pool("a"), [instanceId]);
  clock.advance(MINUTE);
  aks.isLockedDown = true;
  expect((await grow({ a: 2 })).result).toBe("done");
  expect(soundIn("a")).toBe(4);
});

const CILIUM = { key: "node.cilium.io/agent-not-ready", effect: "NoSchedule" };

test("a node that still has a startup taint has not joined", async () => {
  const { aks, clock, nodes, grow } = await aksWorld();
  aks.on("booted", ({ nodeName }) => {
    nodes.get(nodeName).taints = [CILIUM];
    clock.after(4 * MINUTE, () => Object.assign(nodes.get(nodeName), { taints: [] }));
  });
  expect(await grow({ a: 3 })).toMatchObject({ result: "done", minutes: 7 });
});

test("a node that keeps a startup taint which the others lose is replaced", async () => {
  const { aks, nodes, grow } = await aksWorld();
  aks.once("booted", ({ nodeName }) => Object.assign(nodes.get(nodeName), { taints: [CILIUM] }));
  expect([(await grow({ a: 8 })).result, aks.deleted.length]).toEqual(["done", 1]);
});

test("a taint that the pool's old nodes all keep is not waited for", async () => {
  const { aks, clock, nodes, grow } = await aksWorld();
  const taints = [{ key: "ignore-taint.cluster-autoscaler.kubernetes.io/gpu", effect: "NoSchedule" }];
  aks.on("booted", ({ nodeName }) => Object.assign(nodes.get(nodeName), { taints }));
  aks.addPool("a", 2);
  clock.advance(HOUR);
  expect(await grow({ a: 4 })).toMatchObject({ result: "done", minutes: 3 });
});

test("an old node that gets a startup taint again has the whole join timeout to lose it", async () => {
  const { aks, clock, nodes, grow } = await aksWorld();
  const node = nodes.get(aks.addPool("a", 2)[0].nodeName);
  clock.advance(HOUR);
  node.taints = [CILIUM];
  clock.after(5 * MINUTE, () => Object.assign(node, { taints: [] }));
  expect(await grow({ a: 2 })).toMatchObject({ result: "done", minutes: 5, actions: [] });
});

test("it is done only when a fresh list of the Nodes says so, whatever its watch says", async () => {
  const { aks, nodes, grow } = await aksWorld();
  const [lost] = aks.addPool("a", 3);
  const run = await grow({ a: 3 }, { reload: () => void nodes.delete(lost.nodeName) });
  expect([run.result, aks.deleted]).toEqual(["done", [lost]]);
});

test.for([1, 7, 9, 12, 20, 31])("stopping at rest %i and running again ends the same", async (rests) => {
  const { aks, grow, soundIn } = await aksWorld();
  aks.faultOf = oneIn(5);
  const pace = { step: 10 };
  await grow({ a: 25, b: 25 }, { pace, stopsWhen: () => --rests === 0 });
  expect((await grow({ a: 25, b: 25 }, { pace })).result).toBe("done");
  expect(["a", "b"].flatMap((pool) => [soundIn(pool), aks.vmsOf(pool).length])).toEqual([25, 25, 25, 25]);
});

test("a failed machine that runs a workload is never removed", async () => {
  const { aks, nodes, occupied, grow } = await aksWorld();
  const [unready, failed, idle] = aks.addPool("a", 3);
  for (const { nodeName } of [unready, failed, idle]) nodes.get(nodeName).ready = false;
  failed.fault = "extension";
  idle.fault = "extension";
  occupied.add(unready.nodeName).add(failed.nodeName);
  const run = await grow({ a: 3 });
  expect(aks.deleted).toEqual([idle]);
  expect(run).toMatchObject({ result: "halted", reason: expect.stringContaining("may run workloads") });
});

test("a machine with no Node is spared while a Node that could be its own runs a workload", async () => {
  const { aks, nodes, occupied, grow } = await aksWorld();
  const [{ nodeName }] = aks.addPool("a", 1);
  nodes.get(nodeName).providerId = undefined;
  occupied.add(nodeName);
  expect((await grow({ a: 1 })).result).toBe("halted");
  expect(aks.deleted).toEqual([]);
});

test.for([
  ["bootstrap", "the vmssCSE extension failed: exit status 50"],
  ["provisioning", "provisioning failed: OS provisioning timed out."],
  ["extension", "no Ready Node after 10m; the Microsoft.AKS extension is Failed"],
  ["never-joins", "no Ready Node after 10m"],
])("when every machine fails (%s) it stops with the reason, and does not churn", async ([fault, reason]) => {
  const { aks, grow } = await aksWorld();
  aks.faultOf = () => fault;
  const run = await grow({ a: 500 }, { pace: { step: 20 } });
  expect(run).toMatchObject({ result: "halted", reason: expect.stringContaining(reason) });
  expect(aks.deleted).toEqual([]);
});

test("a pool too small for a verdict stops after a few replacements", async () => {
  const { aks, grow } = await aksWorld();
  aks.faultOf = () => "bootstrap";
  expect((await grow({ a: 1 })).reason).toContain("5 of its last 5 new machines failed");
});

test("requests that are accepted and then fail end in a stop with the cloud's reason", async () => {
  const { aks, grow } = await aksWorld();
  aks.allocationFailure = "There is no capacity for this size in the region.";
  const run = await grow({ a: 50 });
  expect(run).toMatchObject({ result: "halted", reason: expect.stringContaining("no capacity") });
  expect(steps(run)).toHaveLength(3);
});

test("a quota refusal is not taken for a passing conflict", async () => {
  const { aks, arm, grow } = await aksWorld();
  aks.quota = 20;
  await expect(grow({ a: 50 })).rejects.toThrow("approved cores quota");
  expect(arm.writes()).toHaveLength(3);
});

test("an autoscaled pool is rid of failed machines, and its size is left alone", async () => {
  const { aks, grow, spoil } = await aksWorld();
  spoil(aks.addPool("a", 4, { enableAutoScaling: true, minCount: 1, maxCount: 100 })[0], "bootstrap");
  const run = await grow({ a: 50 });
  expect([run.result, ...run.actions.map(({ kind }) => kind)]).toEqual(["done", "remove"]);
  expect((await grow({ a: 50 })).actions).toEqual([]);
});

test("deallocated machines are neither counted nor removed", async () => {
  const { aks, nodes, grow, spoil, soundIn } = await aksWorld();
  const [parked, failed] = aks.addPool("a", 3);
  aks.pool("a").settings.count = 2;
  parked.isDeallocated = true;
  nodes.delete(parked.nodeName);
  spoil(failed, "bootstrap");
  expect((await grow({ a: 2 })).result).toBe("done");
  expect([aks.deleted, soundIn("a")]).toEqual([[failed], 2]);
});

test("watching repairs a later failure, and goes on beside a machine that it must spare", async () => {
  const { aks, clock, nodes, occupied, grow } = await aksWorld();
  const [spared, broken] = aks.addPool("a", 3);
  occupied.add(spared.nodeName);
  clock.after(MINUTE, () => Object.assign(nodes.get(spared.nodeName), { ready: false }));
  clock.after(40 * MINUTE, () => nodes.delete(broken.nodeName));
  const endMs = clock.now() + HOUR;
  const run = await grow({ a: 3 }, { watches: true, stopsWhen: () => clock.now() > endMs });
  expect([run.result, aks.deleted, aks.vmsOf("a").length]).toEqual(["done", [broken], 3]);
  // The machine had been Ready, so its ten minutes run from the loss of its Node.
  expect(run.actions[0].minute).toBe(49.5);
});

test("a stopped cluster or pool, or a pool with no scale set, is named as the trouble", async () => {
  const { aks, grow } = await aksWorld();
  aks.addPool("off", 0, { powerState: { code: "Stopped" } });
  aks.addPool("vms", 0, { type: "VirtualMachines" });
  await expect(grow({ off: 1 })).rejects.toThrow("az aks nodepool start");
  await expect(grow({ vms: 1 })).rejects.toThrow("only scale set pools");
  aks.power = "Stopped";
  await expect(grow({ a: 1 })).rejects.toThrow("az aks start");
});
