import { type Balancer, EXCLUSION_LABEL } from "../lab/balancer.ts";
import type { Lab } from "../lab/lab.ts";
import type { Machine } from "../lab/machines.ts";
import { blueWithWeb, expect, test, UNTIL_TOLD, until, untilStopping } from "./support/fixture.ts";
import { evicted } from "./support/replacement.ts";

const KINDS = ["targetGroup", "classic"] as const;

const isExcluded = (lab: Lab, machine: Machine) => lab.node(machine).metadata.labels[EXCLUSION_LABEL] === "true";

/** The state of each machine's target at the moment at which its hook was completed. */
function statesAtRelease(lab: Lab, balancer: Balancer) {
  const states: (string | undefined)[] = [];
  lab.cloud.on("hookClosed", ({ instanceId }) => states.push(balancer.stateOf({ id: instanceId })));
  return states;
}

test.for(KINDS)(
  "a node leaves its %s balancer, moves its pods meanwhile and outlives its connections",
  async (kind, { lab }) => {
    const { a, b, c } = await blueWithWeb(lab);
    const balancer = await lab.balancer("ingress", { kind, deregistrationDelaySeconds: 3 });
    const states = statesAtRelease(lab, balancer);
    const controller = await lab.startController();

    lab.cloud.scaleIn(a.id);
    await until(() => !lab.cluster.pods.named("web-0"));
    expect(balancer.stateOf(a)).toBe("draining");
    expect(isExcluded(lab, a)).toBe(true);
    await lab.untilGone(a);

    expect(states).toEqual([undefined]);
    expect(balancer.healthy().sort()).toEqual([b.id, c.id].sort());
    expect(controller.logged("Waiting", { blocker: "balancer" })).not.toEqual([]);
  },
);

test("a pod behind a Service with local traffic is evicted only once the node's connections have ended", async ({
  lab,
  onTestFinished,
}) => {
  const { a } = await blueWithWeb(lab);
  await lab.apps.deployment("ingress", { on: [a.node], ...UNTIL_TOLD });
  const spec = {
    type: "NodePort",
    externalTrafficPolicy: "Local",
    selector: { app: "ingress" },
    ports: [{ port: 80 }],
  };
  await lab.cluster.api.create({ apiVersion: "v1", kind: "Service", metadata: { name: "ingress" }, spec });
  onTestFinished(() => lab.cluster.api.delete("/api/v1/namespaces/default/services/ingress"));
  const balancer = await lab.balancer("ingress", { deregistrationDelaySeconds: 2 });
  await lab.startController();

  lab.cloud.scaleIn(a.id);
  await untilStopping(lab, "ingress-0");

  expect(balancer.stateOf(a)).toBeUndefined();
  await expect.poll(() => evicted(lab)).toEqual(["web-0", "ingress-0"]);
});

test.for(KINDS)("the last healthy target of a %s balancer stays until a new one is healthy", async (kind, { lab }) => {
  const blue = await lab.group("blue");
  await lab.apps.deployment("web", { on: blue.map(({ node }) => node) });
  const controller = await lab.startController();
  const balancer = await lab.balancer("ingress", { kind, healthyAfterMs: 4000 });
  await lab.group("green", { desired: 2 });

  lab.cloud.setDesired("blue", 0);
  const { node } = await controller.untilLogged("Blocked", { blocker: "last-target" });
  const last = blue.find((machine) => machine.node === node);
  expect(balancer.stateOf(last)).toBe("healthy");
  expect(isExcluded(lab, last)).toBe(false);
  await lab.untilGone(...blue);

  expect(lab.observer.emptyBalancers).toEqual([]);
});

test("nodes share one scan of the account, and a queued node stays in its balancer", async ({ lab }) => {
  const [a, b, c] = await lab.group("blue", { desired: 4 });
  await lab.apps.deployment("web", { on: [a.node], ...UNTIL_TOLD });
  await lab.apps.deployment("api", { on: [b.node, c.node] });
  const others = Array.from({ length: 40 }, (_, index) => lab.cloud.createTargetGroup({ name: `other-${index}` }).arn);
  const balancer = await lab.balancer("ingress", { deregistrationDelaySeconds: 0 });
  const controller = await lab.startController({ flags: ["--max-draining", "1"] });

  lab.cloud.scaleIn(a.id);
  const pod = await untilStopping(lab, "web-0");
  for (const { id } of [b, c]) lab.cloud.scaleIn(id);
  await controller.untilLogged("Waiting", { blocker: "slot", node: b.node });
  expect([balancer.stateOf(b), isExcluded(lab, b)]).toEqual(["healthy", false]);
  lab.cluster.kubelet.finish(pod);
  await lab.untilGone(a, b, c);

  const reads = lab.awsCalls("DescribeTargetHealth").map(({ input }) => input.TargetGroupArn);
  expect(reads.filter((arn) => others.includes(arn)).sort()).toEqual(others.sort());
  expect(lab.awsCalls("DescribeTargetGroups")).toHaveLength(1);
  expect(lab.awsCalls("DeregisterTargets")).toHaveLength(3);
});

test.for(["DescribeTargetGroups", "DeregisterTargets"])(
  "without the permission %s, it is named once and the label is relied on",
  async (action, { lab }) => {
    const { a, b } = await blueWithWeb(lab, { stopMs: 500 });
    await lab.balancer("ingress");
    lab.cloud.faults.deny(action);
    const controller = await lab.startController();

    for (const machine of [a, b]) {
      lab.cloud.scaleIn(machine.id);
      await until(() => isExcluded(lab, machine));
      await lab.untilGone(machine);
    }

    const mentions = controller.logs.filter(({ msg }) => msg.includes(`elasticloadbalancing:${action}`));
    expect(mentions).toMatchObject([{ event: "BalancersUnknown" }]);
  },
);

test.for(["DescribeLoadBalancers", "DeregisterInstancesFromLoadBalancer"])(
  "without the Classic permission %s, a node still leaves its target groups",
  async (action, { lab }) => {
    const { a } = await blueWithWeb(lab);
    const states = statesAtRelease(lab, await lab.balancer("ingress"));
    await lab.balancer("legacy", { kind: "classic" });
    lab.cloud.faults.deny(action);
    const controller = await lab.startController();

    lab.cloud.scaleIn(a.id);
    await lab.untilGone(a);

    expect(states).toEqual([undefined]);
    expect(controller.logged("BalancersUnknown")).toHaveLength(1);
  },
);
