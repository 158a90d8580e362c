import { expect, test } from "vitest";
import { LAUNCH_FIRST } from "../fixture.ts";
import { HOUR, MINUTE } from "../world/clock.ts";
import { BALANCER_CONTROLLER } from "../world/target-gates.ts";
import { app, group, policyFixture } from "./fixture.ts";

const FOUR = [0, 1, 2, 3];

/** Four nodes with eight replicas, of which a rolling update keeps six. */
async function behindBalancer(web: object = {}, controller: object = {}) {
  const fixture = await policyFixture({
    groups: [group("blue", { desired: 4 })],
    apps: [
      app("web", [...FOUR, ...FOUR], { targetGate: "Ignore", ...web }),
      { ...BALANCER_CONTROLLER, on: [2, 3], ...controller },
    ],
    nodeSize: { podsPerNode: 20 },
  });
  const { api, workloads } = fixture.world;
  const targets = () => workloads.podsOf("web").filter((pod) => workloads.gates.serves(pod)).length;
  let fewestTargets = targets();
  api.pods.listeners.add(() => {
    fewestTargets = Math.min(fewestTargets, targets());
  });
  return {
    ...fixture,
    targets,
    fewestTargets: () => fewestTargets,
    held: () => fixture.logged("Blocked").map(({ text }) => text),
    stopController: () => workloads.apply({ name: BALANCER_CONTROLLER.name, replicas: 0 }),
    startController: () => workloads.apply({ name: BALANCER_CONTROLLER.name, replicas: 2 }),
    untilRefreshed: () => fixture.until(() => fixture.ids.every((id) => !api.nodeOf(id)), HOUR),
  };
}

test("a refresh that moves the controller too keeps the app's targets, and warns of nothing", async () => {
  const { startRefresh, untilRefreshed, fewestTargets, held } = await behindBalancer();

  startRefresh(LAUNCH_FIRST);
  await untilRefreshed();

  expect(fewestTargets()).toBeGreaterThanOrEqual(6);
  expect(held()).toEqual([]);
});

test.each([
  [
    "Ignore",
    /lacks its readiness gate, and no pod of the AWS Load Balancer Controller is Ready.*start that controller/,
  ],
  ["Fail", /cannot be created \(.*failed calling webhook "mpod.elbv2.k8s.aws"\).*mend what refuses them/],
])(
  "with the controller down and its webhook set to %s, the targets stay until it is back",
  async (targetGate, told) => {
    const fixture = await behindBalancer({ targetGate });
    fixture.stopController();

    fixture.startRefresh(LAUNCH_FIRST);
    await fixture.pass(HOUR);

    expect(fixture.fewestTargets()).toBeGreaterThanOrEqual(6);
    expect(fixture.held()).toContainEqual(expect.stringMatching(told));

    fixture.startController();
    await fixture.untilRefreshed();
    expect(fixture.fewestTargets()).toBeGreaterThanOrEqual(6);
  },
);

test("gates that the controller never sets are not blamed on the new nodes, and a loose PDB is not spent on them", async () => {
  const fixture = await behindBalancer({ budgets: [{ minAvailable: 1 }] });
  const { world, ids } = fixture;
  fixture.startRefresh(LAUNCH_FIRST);
  await fixture.until(() => world.workloads.podsOf("web").filter((pod) => !world.workloads.isFirst(pod)).length >= 2);
  fixture.stopController();

  await fixture.pass(HOUR);

  expect(fixture.logged("BrakeApplied")).toEqual([]);
  expect(fixture.fewestTargets()).toBeGreaterThanOrEqual(6);
  expect(ids.filter((id) => world.api.nodeOf(id)).length).toBeGreaterThan(0);
  expect(fixture.held()).toContainEqual(expect.stringContaining("the AWS Load Balancer Controller"));

  fixture.startController();
  await fixture.untilRefreshed();
});

test("new nodes that the load balancer cannot reach are blamed, with its reason", async () => {
  const { world, ids, startRefresh, pass, logged, fewestTargets, targets } = await behindBalancer();
  world.workloads.gates.reaches = (name) => ids.includes(world.api.nodeNamed(name)?.instanceId);

  startRefresh(LAUNCH_FIRST);
  await pass(30 * MINUTE);

  expect(logged("BrakeApplied").map(({ text }) => text)).toEqual([
    expect.stringContaining("default/web (fails its load balancer's health check with Target.Timeout)"),
  ]);
  expect(fewestTargets()).toBeGreaterThanOrEqual(6);
  expect(targets()).toBe(8);
});

test("with a controller under another name, the hold for a pod that missed its gate says how to end it", async () => {
  const { world, pass, replace, logged, untilGone, stopController, startController } = await behindBalancer(
    { kind: "StatefulSet", on: [0, 1], replicas: 2 },
    { labels: { "app.kubernetes.io/name": "alb" } },
  );
  const { api, workloads } = world;
  const restart = async () => {
    api.deletePod(workloads.podsOf("web").find(({ name }) => name === "web-1").uid);
    await pass(MINUTE);
  };
  stopController();
  await pass(MINUTE);
  await restart();
  startController();
  const { instanceId: id } = api.nodeNamed(workloads.podsOf("web").find((pod) => pod.hasTargetGate).nodeName);

  replace(id);
  await pass(HOUR);
  expect(logged("Blocked").at(-1).text).toContain("under another name, delete pod default/web-1");

  await restart();
  await untilGone(id);
});
