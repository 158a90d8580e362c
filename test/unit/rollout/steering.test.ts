import { expect, test } from "vitest";
import { lifecycleOf } from "../../../src/aws/lifecycle.ts";
import { DEFAULT_POLICY } from "../../../src/core/model/policy.ts";
import { cancellationOf, suspensionOrderOf } from "../../../src/core/verdict/steering.ts";
import { member, survey } from "./views.ts";

const SUSPENDED = { suspended: ["InstanceRefresh"] };
const ROLLOUT = { id: "r1", cause: "refresh", group: "blue", holds: ["blue"], at: 1e6, since: 1e6 };
const BRAKE = { group: "blue", trial: "r1", stage: "stopped" };
const OURS = { recorded: { group: "blue", reason: "local-data", instances: ["i-1"] } };
const GONE = { ...OURS, blocker: undefined, state: "Terminating:Proceed" };

function factsOf({ state = "Terminating:Wait", status = "InProgress", group = {}, ...rest }) {
  const { blocker, ...facts } = { blocker: "local-data", ...rest };
  const members = [member({ lifecycle: lifecycleOf(state) }, { name: "a" }), member({ id: "i-2" }, { name: "b" })];
  return {
    ...{ ...survey(members, group), refresh: { id: "r1", status, startedAtMs: 1e6 } },
    ...{ rollout: ROLLOUT, standing: {}, policy: DEFAULT_POLICY },
    blockersOf: (id: string) => (id === "i-1" && blocker ? [{ kind: blocker }] : []),
    ...facts,
  };
}

test.for<[string, object, string | undefined]>([
  ["a hold", {}, "record"],
  ["a hold with no refresh", { status: "Successful" }, undefined],
  ["a recorded hold", OURS, "suspend"],
  ["a hold that a new leader has yet to see", { ...OURS, blocker: undefined, group: SUSPENDED }, undefined],
  ["a stranger's suspension", { group: SUSPENDED }, undefined],
  ["a node that has left", { ...GONE, group: SUSPENDED }, "resume"],
  ["the same before a new leader's verdict", { ...GONE, group: SUSPENDED, standing: undefined }, undefined],
  ["the same under the brake", { ...GONE, group: SUSPENDED, brake: BRAKE }, "record"],
  ["the same while pods are in doubt", { ...GONE, group: SUSPENDED, standing: { awaits: "probation" } }, "record"],
  ["a refresh that is being cancelled", { ...OURS, group: SUSPENDED, status: "Cancelling" }, "resume"],
  [
    "a rollback, which the old node does not stop",
    { ...OURS, group: SUSPENDED, status: "RollbackInProgress" },
    "resume",
  ],
  ["a process that has been resumed", GONE, "forget"],
])("the step for %s", ([, changes, expected]) => {
  expect(suspensionOrderOf(factsOf(changes), () => "pending", 2e6)?.kind).toBe(expected);
});

const FAILS = { rollout: { ...ROLLOUT, failsToJoin: true } };

test.for<[string, object, string | undefined]>([
  ["new nodes that do not join, with an old one waiting", FAILS, "at-once"],
  ["the same with none waiting", { ...FAILS, state: "InService" }, "at-once"],
  ["the same with an extra instance launching", { ...FAILS, state: "Pending", group: { desired: 1 } }, "plain"],
  [
    "the same in a refresh that launches first, whose extra instance is not listed yet",
    { ...FAILS, state: "InService", refresh: { id: "r1", status: "InProgress", healthyRange: { min: 100, max: 110 } } },
    "plain",
  ],
  ["the same under --on-bad-image alert", { ...FAILS, policy: { ...DEFAULT_POLICY, onBadImage: "alert" } }, undefined],
  ["a cancellation that waits for a held node", { status: "Cancelling", blocker: "brake" }, "at-once"],
  ["the same once that has been asked for", { status: "Cancelling", blocker: "brake", wasCancelled: true }, undefined],
  ["a cancellation that waits for a pod to stop", { status: "Cancelling", blocker: "stopping" }, undefined],
])("the cancellation for %s", ([, changes, expected]) => {
  expect(cancellationOf(factsOf(changes))).toBe(expected);
});
