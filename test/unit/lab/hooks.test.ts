import { expect, test } from "vitest";
import { DRAIN, QUEUE, READY, simulate } from "./simulation.ts";

test("a terminate hook holds the instance, and its closing is seen before the power goes", () => {
  const { cloud, first, scaleIn, complete } = simulate({ hooks: [DRAIN] });
  const seen: string[] = [];
  cloud.on("stateChanged", ({ state }) => seen.push(state));
  cloud.on("hookClosed", () => seen.push("closed"));
  cloud.on("poweredOff", (_, reason) => seen.push(`off: ${reason}`));
  scaleIn(first.id);
  expect(seen).toEqual(["Terminating", "Terminating:Wait"]);
  complete(first.id);
  expect(seen.slice(2)).toEqual(["closed", "Terminating:Proceed", "Terminated", "off: terminated"]);
});

test("a hook announces itself on both routes, with a token that works once", () => {
  const { first, scaleIn, messages, api } = simulate({ hooks: [DRAIN] });
  scaleIn(first.id);
  const [greeting, viaEventBridge, { LifecycleActionToken, ...direct }] = messages;
  expect(greeting).toMatchObject({ route: "hook", Event: "autoscaling:TEST_NOTIFICATION" });
  expect(direct).toMatchObject({
    route: "hook",
    EC2InstanceId: first.id,
    Origin: "AutoScalingGroup",
    Destination: "EC2",
  });
  expect(viaEventBridge).toMatchObject({
    "detail-type": "EC2 Instance-terminate Lifecycle Action",
    detail: { LifecycleActionToken },
  });
  const byToken = () =>
    api("CompleteLifecycleAction", {
      LifecycleActionToken,
      LifecycleHookName: "drain",
      LifecycleActionResult: "CONTINUE",
    });
  byToken();
  expect(byToken).toThrow(`No active Lifecycle Action found with token ${LifecycleActionToken}`);
});

test("a silent hook times out, and heartbeats last only to 100 times the timeout", () => {
  const { instances, scaleIn, pass, api, closed } = simulate({ hooks: [DRAIN] });
  for (const { id } of instances) scaleIn(id);
  for (let second = 0; second < 2980; second += 20) {
    pass(20);
    api("RecordLifecycleActionHeartbeat", { InstanceId: instances[0].id, LifecycleHookName: "drain" });
  }
  expect(closed).toEqual(["drain timeout ABANDON"]);
  pass(20);
  expect(closed).toEqual(["drain timeout ABANDON", "drain cap ABANDON"]);
});

test.each([
  ["together", 2],
  ["oneByOne", 1],
] as const)("an instance waits for all of its hooks when they open %s", (hookOrder, openAtFirst) => {
  const { first, scaleIn, complete } = simulate({ hooks: [DRAIN, { name: "logs" }] }, { hookOrder });
  scaleIn(first.id);
  expect(first.actions.size).toBe(openAtFirst);
  complete(first.id);
  expect(first.state).toBe("Terminating:Wait");
  complete(first.id, "logs");
  expect(first.state).toBe("Terminated");
});

test("abandoning one hook cuts the others short and still terminates", () => {
  const { first, scaleIn, complete, closed } = simulate({ hooks: [DRAIN, { name: "logs" }] });
  scaleIn(first.id);
  complete(first.id, "logs", "ABANDON");
  expect([...closed, first.state]).toEqual(["logs completed ABANDON", "drain cutShort ABANDON", "Terminated"]);
});

test("a retained instance keeps running, and its release opens a new action", () => {
  const { first, scaleIn, complete, api } = simulate({ hooks: [DRAIN], retain: true });
  scaleIn(first.id);
  complete(first.id, "drain", "ABANDON");
  expect(first).toMatchObject({
    state: "Terminating:Retained",
    ec2State: "running",
    activity: { StatusCode: "Cancelled" },
  });
  expect(() => scaleIn(first.id)).toThrow("cannot decrement");
  api("TerminateInstanceInAutoScalingGroup", { InstanceId: first.id, ShouldDecrementDesiredCapacity: false });
  complete(first.id);
  expect(first.state).toBe("Terminated");
});

test("an abandoned launch goes through the terminate hook and is replaced", () => {
  const { api, inState, complete } = simulate({ hooks: [DRAIN, READY] });
  api("SetDesiredCapacity", { DesiredCapacity: 3 });
  const [failed] = inState("Pending:Wait");
  complete(failed.id, "ready", "ABANDON");
  expect(failed.state).toBe("Terminating:Wait");
  expect(inState("Pending:Wait")).toHaveLength(1);
});

test("deleting a hook continues its terminations, and a dead target takes the default at once", () => {
  const { cloud, instances, scaleIn, api, closed } = simulate({ hooks: [DRAIN] });
  scaleIn(instances[0].id);
  cloud.breakHookTarget(QUEUE);
  scaleIn(instances[1].id);
  api("DeleteLifecycleHook", { LifecycleHookName: "drain" });
  expect(closed).toEqual(["drain undeliverable ABANDON", "drain deleted CONTINUE"]);
});

test("a hook under 30 s needs the switch", () => {
  const hooks = [{ name: "drain", timeoutSeconds: 2 }];
  expect(() => simulate({ hooks })).toThrow("heartbeatTimeout");
  expect(simulate({ hooks }, { allowShortHooks: true }).group.hooks.size).toBe(1);
});

test("an attached balancer drains before the hook opens", () => {
  const { cloud, first, instances, scaleIn, pass } = simulate({ hooks: [DRAIN], targetGroups: ["web"] });
  const healthySets: string[][] = [];
  cloud.on("healthyTargetsChanged", ({ healthy }) => healthySets.push(healthy));
  scaleIn(first.id);
  pass(299);
  expect([first.state, healthySets]).toEqual(["Terminating", [[instances[1].id]]]);
  pass(1);
  expect(first.state).toBe("Terminating:Wait");
});

test("Spot takes the machine through an open hook, which stays open", () => {
  const { cloud, first, scaleIn, pass, messages } = simulate({ hooks: [{ name: "drain" }], spot: true });
  cloud.interruptSpot(first.id);
  expect(messages[0]).toMatchObject({
    "detail-type": "EC2 Spot Instance Interruption Warning",
    detail: { "instance-id": first.id },
  });
  scaleIn(first.id);
  pass(119);
  expect(first.ec2State).toBe("running");
  pass(1);
  expect(first).toMatchObject({ ec2State: "terminated", state: "Terminating:Wait" });
});
