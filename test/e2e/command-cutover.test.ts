import { marksIn, runForJson, start } from "./support/commands.ts";
import { expect, test } from "./support/fixture.ts";

const CUTOVER = "cutover --from blue --to green";

test("cutover sizes green for blue's pods, survives kill -9, and prints the sizes for Terraform", async ({ lab }) => {
  const blue = await lab.group("blue", { desired: 2, min: 1 });
  await lab.group("green", { desired: 0, max: 2, nodes: { cpu: "2", joinMs: 200 } });
  const on = blue.map(({ node }) => node);
  await lab.apps.deployment("web", { on: [...on, on[0]], cpu: "1500m", budget: { maxUnavailable: 1 } });
  await lab.balancer("ingress", { healthyAfterMs: 500 });
  await lab.startController();

  const first = start(lab, `${CUTOVER} --raise-max`);
  await first.until(() => lab.node(blue[0]).spec.unschedulable);
  await first.kill();
  const { code, stdout } = await start(lab, `${CUTOVER} --raise-max`).exited;

  expect(stdout).toMatch(/min_size +max_size +desired_capacity\nblue +0 +0 +0\ngreen +0 +3 +3\n$/);
  expect(code).toBe(0);
  expect(lab.machinesOf("blue")).toEqual([]);
  expect(lab.observer.app("web").lowestReady).toBe(2);
  expect(lab.observer.app("web").moves).toHaveLength(3);
  expect(lab.observer.emptyBalancers).toEqual([]);
  await expect.poll(() => marksIn(lab)).toEqual([]);
});

test("cutover --abort during the soak puts blue back in service, and both sizes back", async ({ lab }) => {
  const blue = await lab.group("blue", { desired: 2 });
  await lab.group("green", { desired: 0 });
  await lab.apps.deployment("web", { on: blue.map(({ node }) => node), budget: { maxUnavailable: 1 } });
  const balancer = await lab.balancer("ingress");
  const controller = await lab.startController();
  const soaking = start(lab, `${CUTOVER} --soak 1h`);
  await soaking.until(() => soaking.stdout.includes("blue is drained, and keeps its instances"));
  await soaking.kill();

  const groups = [
    { name: "blue", max: 10, desired: 2 },
    { name: "green", desired: 0 },
  ];
  expect(await runForJson(lab, `${CUTOVER} --abort`)).toMatchObject({ code: 0, groups });

  await lab.untilGone(...lab.machinesOf("green"));
  expect(lab.machinesOf("blue")).toEqual(blue);
  expect(blue.map((machine) => balancer.stateOf(machine))).toEqual(["healthy", "healthy"]);
  expect(controller.logged("Blocked", { blocker: "last-target" }), "blue counts as healthy again").toEqual([]);
  expect(lab.observer.app("web").lowestReady).toBe(1);
  await expect.poll(() => marksIn(lab)).toEqual([]);
});

test("cutover ends the protected instances that are stranded in a group of size zero", async ({ lab }) => {
  const blue = await lab.group("blue", { protect: true });
  await lab.group("green", { desired: 2 });
  await lab.apps.deployment("web", { on: blue.map(({ node }) => node) });
  const sizes = { MinSize: 0, MaxSize: 0, DesiredCapacity: 0 };
  lab.cloud.apply("autoscaling", "UpdateAutoScalingGroup", { AutoScalingGroupName: "blue", ...sizes });
  await lab.startController();

  expect(await runForJson(lab, CUTOVER)).toMatchObject({ code: 0, findings: [{ code: "protected" }] });

  expect(lab.machinesOf("blue")).toEqual([]);
  expect(lab.observer.cutOff).toEqual([]);
});
