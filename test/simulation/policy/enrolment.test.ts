import { expect, test } from "vitest";
import { ApiError } from "../../../src/core/model/errors.ts";
import { around, DRAIN } from "../fixture.ts";
import { OUR_TAGS } from "../scenario.ts";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import { pause } from "../world/controls.ts";
import { app, CONTINUED, group, policyFixture, UNTIL_TOLD } from "./fixture.ts";

const tagged = (value = "true", key = "lastcall/enroll") => ({ tags: { ...OUR_TAGS, [key]: value }, hooks: [] });
const FROM_THE_MODULE = { ...DRAIN, name: "lastcall-enroll", timeoutSeconds: 600 };
const hookOf = ({ cloud }, name = "blue") => cloud.group(name).hooks.get("lastcall-drain");
const unprotected = (s) => s.metric("unprotected_groups");

/** As `terraform destroy` leaves the queue. */
function withDeletableQueue() {
  const queue = { isDeleted: false };
  const gone = { service: "aws", action: "sqs:ReceiveMessage", kind: "rejected", code: "QueueDoesNotExist" } as const;
  const tamper = (ports) => {
    const { consume } = ports.queue;
    ports.queue.consume = (listener, signal) => {
      const onPoll = (error) => listener.onPoll(queue.isDeleted ? new ApiError(gone, "gone") : error);
      return consume({ onPoll, onDelivery: (delivery) => queue.isDeleted || listener.onDelivery(delivery) }, signal);
    };
    return ports;
  };
  return { queue, tamper };
}

test.for(["true", " True ", "TRUE"])(
  "the tag's value %j gets an ASG its hook, and its nodes a drain",
  async (value) => {
    const s = await policyFixture({ groups: [group("blue", tagged(value))] });
    await s.pass(5 * SECOND);
    expect(hookOf(s)).toEqual({
      ...{ name: "lastcall-drain", transition: "autoscaling:EC2_INSTANCE_TERMINATING" },
      ...{ timeoutSeconds: 1800, defaultResult: "CONTINUE" },
    });

    s.cloud.scaleIn(s.ids[0]);
    await s.untilGone(s.ids[0]);
    await s.pass(HOUR);

    expect([s.closedHooks, s.cutOff, s.said("HookAdopted")]).toMatchObject([[CONTINUED], [], [{ cause: "message" }]]);
    expect([s.said("Enrolled").length, s.said("UnprotectedGroup"), s.said("NoGroups")]).toEqual([1, [], []]);
  },
);

test("a hook that is deleted is put back, and one whose tag is removed stays", async () => {
  const s = await policyFixture({ groups: [group("blue", tagged())] });
  await s.until(() => hookOf(s));

  s.onBlue("DeleteLifecycleHook", { LifecycleHookName: "lastcall-drain" });
  await s.until(() => hookOf(s), 3 * MINUTE);
  s.cloud.group("blue").tags.delete("lastcall/enroll");
  await s.pass(HOUR);

  expect([hookOf(s)?.timeoutSeconds, s.calls("DeleteLifecycleHook")]).toEqual([1800, []]);
});

test("a new ASG has its hook before its first node has been Ready for a second", async () => {
  const s = await policyFixture();
  s.world.kubelets.boot = { registerMs: 0, readyMs: SECOND };
  s.cloud.createGroup(group("green", { ...tagged(), desired: 0 }));
  s.cloud.setDesired("green", 1);

  await s.until(() => s.world.api.nodeOf(s.cloud.instancesOf("green")[0]?.id)?.ready);
  await s.pass(SECOND);

  expect(hookOf(s, "green")).toBeDefined();
});

test("the tag keeps a hook's target, its default result and a longer timeout, and is nothing to another cluster", async () => {
  const own = { ...DRAIN, timeoutSeconds: 7200, defaultResult: "ABANDON" } as const;
  const groups = [
    group("blue", { ...tagged(), hooks: [own] }),
    group("short", { ...tagged(), hooks: [{ ...own, timeoutSeconds: 60 }] }),
    group("theirs", {
      desired: 0,
      hooks: [],
      tags: { "kubernetes.io/cluster/c2": "owned", "lastcall/enroll": "true" },
    }),
  ];
  const s = await policyFixture({ groups });
  await s.pass(10 * MINUTE);

  expect(groups.map(({ name }) => hookOf(s, name))).toMatchObject([own, { ...own, timeoutSeconds: 1800 }, undefined]);
});

test.for(["together", "oneByOne"] as const)(
  "the module's hook may be deleted in the middle of a drain (hooks open %s)",
  async (hookOrder) => {
    const groups = [group("blue", { hooks: [FROM_THE_MODULE] })];
    const s = await policyFixture({ groups, apps: [app("web", [0, 1], UNTIL_TOLD)], switches: { hookOrder } });
    await s.until(() => hookOf(s));
    s.cloud.scaleIn(s.ids[0]);
    await s.untilStopping("web-1");

    s.onBlue("DeleteLifecycleHook", { LifecycleHookName: "lastcall-enroll" });
    await s.pass(30 * MINUTE);
    expect([hookOf(s).timeoutSeconds, s.isWaiting(s.ids[0])]).toEqual([600, true]);

    s.finish("web-1");
    await s.untilGone(s.ids[0]);
    expect([s.cutOff, s.closedHooks.at(-1)]).toMatchObject([[], { hookName: "lastcall-drain", ...CONTINUED }]);
  },
);

test.for([
  { hookOrder: "together", seconds: 4 },
  { hookOrder: "oneByOne", seconds: 12 },
] as const)("a node with both hooks is released promptly (hooks open $hookOrder)", async ({ hookOrder, seconds }) => {
  const s = await policyFixture({ groups: [group("blue", { hooks: [FROM_THE_MODULE] })], switches: { hookOrder } });
  await s.until(() => hookOf(s));

  s.cloud.scaleIn(s.ids[2]);
  await s.pass(seconds * SECOND);

  expect(s.closedHooks).toMatchObject([CONTINUED, CONTINUED]);
});

test("the module's settings are followed, but not while an instance waits", async () => {
  const groups = [group("blue", { hooks: [FROM_THE_MODULE] })];
  const s = await policyFixture({ groups, apps: [app("web", [0, 1], UNTIL_TOLD)] });
  await s.until(() => hookOf(s));
  s.cloud.scaleIn(s.ids[0]);
  await s.untilStopping("web-1");

  s.onBlue("PutLifecycleHook", {
    LifecycleHookName: "lastcall-enroll",
    HeartbeatTimeout: 60,
    DefaultResult: "ABANDON",
  });
  await s.pass(10 * MINUTE);
  expect(hookOf(s)).toMatchObject({ timeoutSeconds: 600, defaultResult: "CONTINUE" });

  s.finish("web-1");
  await s.pass(3 * MINUTE);
  expect(hookOf(s)).toMatchObject({ timeoutSeconds: 60, defaultResult: "ABANDON" });
});

test("a listed ASG that is made anew gets its hook from the next controller, and one that was taken off the list does not", async () => {
  const listed = (name: string) => group(name, { desired: 0, hooks: [FROM_THE_MODULE] });
  const s = await policyFixture({ groups: [group("blue"), listed("again"), listed("unlisted")] });
  const on = (AutoScalingGroupName: string, action: string, input = {}) =>
    s.cloud.apply("autoscaling", action, { AutoScalingGroupName, ...input });
  await s.pass(MINUTE);

  on("again", "DeleteAutoScalingGroup");
  for (const LifecycleHookName of ["lastcall-enroll", "lastcall-drain"])
    on("unlisted", "DeleteLifecycleHook", { LifecycleHookName });
  await s.pass(MINUTE);
  s.world.leader().kill();
  s.cloud.createGroup(group("again", { desired: 0, hooks: [] }));
  await s.pass(5 * MINUTE);

  expect([hookOf(s, "again")?.timeoutSeconds, hookOf(s, "unlisted"), s.said("CallFailed")]).toEqual([
    600,
    undefined,
    [],
  ]);
});

test.for([
  ["no hook", { hooks: [] }, /lacks the hook lastcall-drain; tag the ASG lastcall\/enroll=true/],
  ["a value that is not true", tagged("yes"), /its tag lastcall\/enroll=yes does not ask for one/],
  ["a key in capitals", tagged("true", "Lastcall/Enroll"), /its tag Lastcall\/Enroll=true does not ask/],
  ["no tag of the cluster", { tags: { "lastcall/enroll": "true" } }, /lacks the tag kubernetes.io\/cluster\/c1/],
] as const)("an ASG with nodes and %s is reported every five minutes", async ([, options, text]) => {
  const s = await policyFixture({ groups: [group("blue"), group("green", options)] });
  await s.pass(7 * MINUTE);

  expect(s.said("UnprotectedGroup")).toMatchObject(
    Array(2).fill({ group: "green", text: expect.stringMatching(text) }),
  );
  expect(await unprotected(s)).toBe(1);
});

test("an ASG that loses its hook is reported until it has one again", async () => {
  const s = await policyFixture();
  expect(await unprotected(s)).toBe(0);

  s.onBlue("DeleteLifecycleHook", { LifecycleHookName: "lastcall-drain" });
  await s.untilLogged("UnprotectedGroup", { group: "blue" });
  expect(await unprotected(s)).toBe(1);

  s.onBlue("CreateOrUpdateTags", { Tags: [{ ResourceId: "blue", Key: "lastcall/enroll", Value: "true" }] });
  await s.pass(35 * SECOND);
  expect(await unprotected(s)).toBe(0);
});

test.for([tagged(), { hooks: [FROM_THE_MODULE] }])(
  "an ASG that cannot be given its hook is reported, with the permission: %#",
  async (options) => {
    const tamper = around("fleet", "putHook", () => Promise.reject(new Error("denied")));
    const s = await policyFixture({ groups: [group("blue", options)], tamper });

    expect((await s.untilLogged("UnprotectedGroup")).text).toContain("autoscaling:PutLifecycleHook");
  },
);

test.for([
  { what: "opts out", afterMs: MINUTE, options: tagged("false") },
  { what: "comes two days later", afterMs: 48 * HOUR, options: { hooks: [] } },
])("an ASG with a deleted listed one's name gets no hook if it $what", async ({ afterMs, options }) => {
  const s = await policyFixture({ groups: [group("blue"), group("web", { desired: 0, hooks: [FROM_THE_MODULE] })] });
  await s.pass(MINUTE);
  s.cloud.apply("autoscaling", "DeleteAutoScalingGroup", { AutoScalingGroupName: "web" });
  await s.pass(afterMs);

  s.cloud.createGroup(group("web", { desired: 0, ...options }));
  await s.pass(5 * MINUTE);

  expect(hookOf(s, "web")).toBeUndefined();
});

test("nothing is said of an ASG with no node, one that EKS drains, or one that opts out", async () => {
  const groups = [
    group("blue"),
    group("empty", { desired: 0, hooks: [] }),
    group("managed", tagged("batch", "eks:nodegroup-name")),
    group("control-plane", tagged("false")),
    group("untagged", { hooks: [], tags: { "lastcall/enroll": "False" } }),
  ];
  const s = await policyFixture({ groups });
  await s.pass(10 * MINUTE);

  expect([s.said("UnprotectedGroup"), s.calls("PutLifecycleHook"), await unprotected(s)]).toEqual([[], [], 0]);
});

test.for(["comes back", "stays away"])(
  "a deleted queue cuts short each usual hook that holds nothing, for a while if it %s",
  async (fate) => {
    const { queue, tamper } = withDeletableQueue();
    const lasting = (timeoutSeconds: number) => ({ hooks: [{ ...DRAIN, timeoutSeconds }] });
    const groups = [
      group("blue", tagged()),
      group("green", tagged()),
      group("sends", lasting(1800)),
      group("long", lasting(7200)),
    ];
    const s = await policyFixture({ groups, apps: [app("web", [0, 1], UNTIL_TOLD)], tamper });
    const timeouts = () => groups.map(({ name }) => hookOf(s, name).timeoutSeconds);
    await s.until(() => hookOf(s));
    s.cloud.scaleIn(s.ids[0]);
    await s.untilStopping("web-1");

    queue.isDeleted = true;
    await s.pass(20 * SECOND);
    expect(timeouts()).toEqual([1800, 290, 290, 7200]);

    queue.isDeleted = fate === "stays away";
    await s.pass(queue.isDeleted ? 11 * MINUTE : MINUTE);
    expect(timeouts()).toEqual([1800, 1800, 1800, 7200]);
  },
);

test("a poll that misses the queue once does not end the holds of a cluster that is turned off", async () => {
  const { queue, tamper } = withDeletableQueue();
  const s = await policyFixture({ apps: [app("db", [0, 1], { budgets: [0] })], tamper });
  s.cloud.setDesired("blue", 0);
  await s.pass(5 * MINUTE);

  queue.isDeleted = true;
  await s.untilLogged("QueueDeleted");
  queue.isDeleted = false;
  await s.pass(HOUR);

  expect(s.readyCount("db")).toBe(2);
});

test.for([
  { what: "only the ASGs are deleted", isDeleted: false, scaled: ["blue", "green"], isPaused: false },
  { what: "the queue is deleted and a node stays", isDeleted: true, scaled: ["blue"], isPaused: false },
  { what: "everything is destroyed under a pause", isDeleted: true, scaled: ["blue", "green"], isPaused: true },
  { what: "the queue has long been gone", isDeleted: "long ago", scaled: ["blue", "green"], isPaused: false },
])("a PDB holds when $what", async ({ isDeleted, scaled, isPaused }) => {
  const { queue, tamper } = withDeletableQueue();
  const groups = [group("blue", tagged()), group("green", tagged())];
  const s = await policyFixture({ groups, apps: [app("db", [0, 1], { budgets: [0] })], tamper });
  await s.until(() => hookOf(s, "green"));
  if (isPaused) pause(s.world);
  queue.isDeleted = isDeleted === "long ago";
  await s.pass(20 * MINUTE);

  for (const AutoScalingGroupName of scaled) s.onBlue("UpdateAutoScalingGroup", { AutoScalingGroupName, MaxSize: 0 });
  await s.pass(5 * SECOND);
  queue.isDeleted = !!isDeleted;
  await s.pass(MINUTE);
  s.world.leader().kill();
  await s.pass(HOUR);

  expect([s.readyCount("db"), s.said("ForcedDeletion")]).toEqual([2, []]);
});
