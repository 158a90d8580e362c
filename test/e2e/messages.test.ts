import type { Call } from "../lab/aws/model/types.ts";
import { viaEventBridge, viaSns } from "../lab/envelopes.ts";
import { nodePath } from "../lab/kube/api.ts";
import type { Lab } from "../lab/lab.ts";
import { isFenced } from "../lab/observer/node-history.ts";
import { blueWithWeb, expect, test, until } from "./support/fixture.ts";

/** A sweep finds a waiting instance without any message, and a start may bring two. So all but the first fail. */
async function endSweeps(lab: Lab) {
  const isSweep = ({ input }: Call) => "Filters" in input;
  await until(() => lab.awsCalls("DescribeAutoScalingGroups").some(isSweep));
  lab.cloud.faults.fail("DescribeAutoScalingGroups", { when: isSweep });
}

const ENVELOPES = {
  "sent direct": (body: string) => body,
  "through SNS": viaSns,
  "through EventBridge": viaEventBridge,
  "through EventBridge inside SNS": (body: string) => viaSns(viaEventBridge(body)),
};

test.for(Object.entries(ENVELOPES))("a hook's message %s drains and releases the node", async ([, wrap], { lab }) => {
  const { a } = await blueWithWeb(lab);
  const controller = await lab.startController();
  await endSweeps(lab);
  lab.router.hookRoute = (body) => [wrap(body)];

  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);

  expect(lab.observer.closedHooks).toMatchObject([{ instanceId: a.id, how: "completed", result: "CONTINUE" }]);
  await until(async () => (await lab.queue.depth()) === 0);
  expect(controller.logged("HookAdopted")).toMatchObject([{ cause: "message" }]);
});

test("a test notification is deleted, and junk is counted, left in the queue and delays nothing", async ({ lab }) => {
  const { a } = await blueWithWeb(lab);
  const controller = await lab.startController();
  await endSweeps(lab);
  await lab.queue.send('{"Event":"autoscaling:TEST_NOTIFICATION","AutoScalingGroupName":"blue"}');
  await lab.queue.send("not json");
  await lab.queue.send("null");

  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);

  await expect.poll(() => lab.queue.depth()).toBe(2);
  expect(controller.logged("TestNotification")).toHaveLength(2); // The hook sent one when it was made.
  expect(controller.logged("UnreadableMessage")).toHaveLength(2);
  expect(await controller.metric("lastcall_events_total", { event: "UnreadableMessage" })).toBe(2);
});

test("the Node is found by its provider id, whatever it is called", async ({ lab }) => {
  const names = [({ id }) => id, ({ privateDnsName }) => privateDnsName.split(".")[0], () => "worker-7"];
  const leaving = await lab.group("blue", { nodes: { name: (instance) => names.pop()(instance) } });
  const lookAlike = lab.cloud.instance(leaving[0].id).privateDnsName;
  const [bystander] = await lab.group("green", { desired: 1, nodes: { name: () => lookAlike } });
  await lab.apps.deployment("web", { on: [...leaving, bystander].map(({ node }) => node) });
  await lab.startController();

  lab.cloud.setDesired("blue", 0);
  await lab.untilGone(...leaving);

  expect(lab.observer.cutOff).toEqual([]);
  expect(
    lab.observer
      .app("web")
      .moves.map(({ from }) => from)
      .sort(),
  ).toEqual(leaving.map(({ node }) => node).sort());
  expect(isFenced(lab.node(bystander))).toBe(false);
});

test("a Node that has no provider id yet is not mistaken for a machine that never joined", async ({ lab }) => {
  const [a] = await lab.group("blue", { desired: 1, nodes: { withoutProviderId: true } });
  await lab.group("green");
  await lab.apps.deployment("web", { on: [a.node] });
  const controller = await lab.startController();

  lab.cloud.scaleIn(a.id);
  await controller.untilLogged("Blocked", { blocker: "unidentified-node" });
  expect(lab.isWaiting(a)).toBe(true);

  await lab.cluster.api.patch(nodePath(a.node), { spec: { providerID: lab.cloud.instance(a.id).providerId } });
  await lab.untilGone(a);
  expect(lab.observer.cutOff).toEqual([]);
});
