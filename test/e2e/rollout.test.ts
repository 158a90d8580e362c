import type { Lab } from "../lab/lab.ts";
import { evictions, expect, test, UNTIL_TOLD, until, untilStopping } from "./support/fixture.ts";

async function blueWithApps(lab: Lab) {
  const blue = await lab.group("blue", { nodes: { joinMs: 300 } });
  const on = blue.map(({ node }) => node);
  await lab.apps.daemonSet("logs");
  await lab.apps.deployment("web", { on: [...on, ...on], budget: { maxUnavailable: 1 }, startMs: 150, stopMs: 200 });
  await lab.apps.deployment("api", { on, budget: { minAvailable: 2 }, startMs: 300, stopMs: 100 });
  return blue;
}

async function expectNoHarm(lab: Lab, releases: number) {
  await until(() => lab.cluster.readyCount("web") === 6 && lab.cluster.readyCount("api") === 3);
  expect(lab.observer.closedHooks).toMatchObject(Array(releases).fill({ how: "completed", result: "CONTINUE" }));
  expect(lab.observer.cutOff).toEqual([]);
  expect(lab.observer.app("web").lowestReady).toBe(5);
  expect(lab.observer.app("api").lowestReady).toBe(2);
  await until(async () => (await lab.queue.depth()) === 0);
}

test("an instance refresh started with the aws CLI replaces every node and breaks no budget", async ({ lab }) => {
  const blue = await blueWithApps(lab);
  await lab.startController();
  const group = ["--auto-scaling-group-name", "blue"];

  await lab.aws("autoscaling", "start-instance-refresh", ...group, "--preferences", "InstanceWarmup=0");
  await lab.untilGone(...blue);
  await until(() => !lab.cloud.group("blue").refresh);

  const { InstanceRefreshes } = await lab.aws("autoscaling", "describe-instance-refreshes", ...group);
  expect(InstanceRefreshes).toMatchObject([{ Status: "Successful" }]);
  await expectNoHarm(lab, 3);
});

test("a scale to zero started with the aws CLI moves every pod to the other group, once", async ({ lab }) => {
  await lab.group("green");
  const blue = await blueWithApps(lab);
  await lab.startController();

  await lab.aws("autoscaling", "set-desired-capacity", "--auto-scaling-group-name", "blue", "--desired-capacity", "0");
  await lab.untilGone(...blue);

  await expectNoHarm(lab, 3);
  expect(lab.cluster.podsOf("web").map((pod) => pod.spec.nodeName)).toEqual(
    Array(6).fill(expect.stringMatching(/^green/)),
  );
  expect(lab.observer.app("web").moves).toHaveLength(6);
});

test("many nodes drain at once, and each is released as soon as it is empty", async ({ lab }) => {
  const blue = await lab.group("blue", { desired: 8 });
  await lab.group("green");
  await Promise.all(blue.map(({ node }) => lab.apps.deployment(`app-${node}`, { on: [node], ...UNTIL_TOLD })));
  await lab.startController();

  lab.cloud.setDesired("blue", 0);
  const [slowest, ...pods] = await Promise.all(blue.map(({ node }) => untilStopping(lab, `app-${node}-0`)));
  for (const pod of pods) lab.cluster.kubelet.finish(pod);
  await lab.untilGone(...blue.slice(1));

  expect(lab.isWaiting(blue[0])).toBe(true);
  lab.cluster.kubelet.finish(slowest);
  await lab.untilGone(blue[0]);
  expect(await evictions(lab)).toHaveLength(8);
});

test("heartbeats hold the instance for a drain that outlasts the hook's timeout", async ({ lab }) => {
  const [a] = await lab.group("blue", { hooks: [lab.drainHook({ timeoutSeconds: 4 })] });
  await lab.apps.deployment("web", { on: [a.node], stopMs: 6000 });
  await lab.startController();

  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);

  expect(lab.observer.closedHooks).toMatchObject([{ how: "completed" }]);
  expect(lab.awsCalls("RecordLifecycleActionHeartbeat").length).toBeGreaterThanOrEqual(2);
});
