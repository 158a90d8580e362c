import type { Lab } from "../lab/lab.ts";
import { expect, test, until } from "./support/fixture.ts";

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
