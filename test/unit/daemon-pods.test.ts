import { expect, test } from "vitest";
import { lifecycleOf } from "../../src/aws/lifecycle.ts";
import { daemonEvictionAfterRelease } from "../../src/core/drain/daemon-pods.ts";
import { deadlineIn, gistOf, HOUR, MINUTE, markedNode, planAfter, replica, SECOND, START } from "./drain-views.ts";

const ENABLE = "cluster-autoscaler.kubernetes.io/enable-ds-eviction";
const TOLERANT = { tolerations: [{ operator: "Exists" }] };
const NOW = MINUTE;

const daemon = (name = "edge", changes = {}) =>
  replica(name, {
    ...{ owner: { kind: "DaemonSet", name, uid: name }, labels: { tier: "edge" } },
    ...{ critical: false, createdAtMs: START - HOUR, ...changes },
  });
const behind = (reach: string, selector = { tier: "edge" }) => ({ services: [{ name: "edge", selector, reach }] });
const gist = (changes: object, afterMs = NOW) =>
  gistOf(planAfter(afterMs, { pods: [daemon()], known: behind("cluster-ip"), ...changes }));

const NO_SERVICE = behind("cluster-ip", { tier: "other" });
const AGENT = { agent: "node" };
const EVICTS = "verify: evict-daemon edge, wait daemon-pod";
const RELEASES = "release: verify-and-release";

test.for([
  ["behind a ClusterIP Service", {}, behind("cluster-ip"), EVICTS],
  ["behind a headless Service", {}, behind("headless"), EVICTS],
  ["that no Service selects", {}, NO_SERVICE, EVICTS],
  ["that is system-critical", { critical: true }, NO_SERVICE, RELEASES],
  ["that is system-critical, and ships logs", { critical: true, agent: "logs" }, NO_SERVICE, EVICTS],
  ["that runs the node's network or mounts", AGENT, NO_SERVICE, RELEASES],
  ["that does so, behind a Service that only its own node reaches", AGENT, behind("own-node"), RELEASES],
  ["that does so, behind a ClusterIP Service", { ...AGENT, ...TOLERANT }, behind("cluster-ip"), EVICTS],
  ["that does so, behind a headless Service", { ...AGENT, ...TOLERANT }, behind("headless"), RELEASES],
  ["that does so, and whose Services cannot be read", AGENT, { services: "unavailable" }, RELEASES],
  ["that does so, and asks to be evicted", { ...AGENT, annotations: { [ENABLE]: "true" } }, NO_SERVICE, EVICTS],
  ["that asks not to be", { annotations: { [ENABLE]: "false" } }, behind("cluster-ip"), RELEASES],
  ["that is skipped", { annotations: { [ENABLE]: "true", "lastcall/drain": "skip" } }, behind("cluster-ip"), RELEASES],
  ["whose Services are not known yet", {}, {}, "verify: wait lookup"],
] as const)("a DaemonSet pod %s", ([, changes, known, expected]) => {
  expect(gist({ pods: [daemon("edge", changes)], known })).toBe(expected);
});

const UNDER_WAY = { daemonEviction: { since: START + NOW - 10 * SECOND, until: START + 11 * MINUTE } };
const SUCCESSOR = { node: markedNode(UNDER_WAY), pods: [daemon("edge", { ...TOLERANT, createdAtMs: START + NOW })] };
const stopping = (dueAtMs: number) => ({ pods: [daemon("edge", { stopping: { sinceMs: START, dueAtMs } })] });
const refused = (atMs: number) => ({ attempts: new Map([["edge", { answer: { kind: "budget" }, atMs }]]) });
const OWN = { ownPod: { namespace: "shop", name: "lastcall-1" }, known: { ...behind("cluster-ip"), pods: [] } };
const REQUEST = { cause: "request", deadline: undefined };

test.for([
  ["the setting is off", { policy: { daemonsetEviction: "off" } }, RELEASES],
  ["the node is not Ready", { node: markedNode({}, { ready: false }) }, RELEASES],
  ["the taint is still soft", { node: markedNode({ softTaint: { since: START } }) }, "verify:"],
  ["--release-delay has not passed", { policy: { releaseDelayMs: 2 * MINUTE } }, "verify: wait release-delay"],
  ["--settle has not passed", { hardFenceSeenAtMs: START + NOW }, EVICTS],
  [
    "it ships logs, and --settle has not passed",
    { pods: [daemon("edge", { agent: "logs" })], hardFenceSeenAtMs: START + NOW },
    "verify: wait settle",
  ],
  ["a system-critical one is there too", { pods: [daemon("dns", { critical: true }), daemon()] }, EVICTS],
  ["it is system-critical", { pods: [daemon("edge", { critical: true })] }, EVICTS],
  ["it is Terminating", stopping(START + NOW), "verify: wait daemon-pod"],
  ["it has outlived its grace period", stopping(START + NOW - 5 * SECOND), `${RELEASES}, WaitCapped`],
  ["its PDB has just refused", refused(START + NOW), "verify: wait daemon-pod"],
  ["its PDB refused a while ago", refused(START + NOW - 2 * SECOND), EVICTS],
  ["its PDB has refused for 15 s", { ...refused(START), heldSinceMs: () => START }, `${RELEASES}, WaitCapped`],
  ["it is a successor", SUCCESSOR, "release: evict-daemon edge, verify-and-release"],
  ["lastcall runs beside it", { ...OWN, pods: [replica("lastcall-1"), daemon()] }, EVICTS],
  [
    "lastcall may need it for its own network",
    { ...OWN, pods: [replica("lastcall-1"), daemon("edge", { usesHostPorts: true })] },
    RELEASES,
  ],
  ["a hook is still to come", { ...REQUEST, replaceable: "with-hook" }, "verify: verify"],
  ["no hook will come", { ...REQUEST, replaceable: "without-hook" }, EVICTS],
  ["nothing will terminate the instance", { ...REQUEST, replaceable: "no" }, "verify: verify"],
] as const)("a pod behind a Service, on an empty node, when %s", ([, changes, expected]) => {
  expect(gist(changes)).toBe(expected);
});

const WITH_SLOW_ENDPOINT = { pods: [...stopping(START + 2 * MINUTE).pods, daemon("dns", { critical: true })] };
const SPOT = {
  ...{ cause: "spot", interruption: { kind: "spot", atMs: START + 2 * MINUTE }, verifiedEmpty: true },
  deadline: deadlineIn(2 * MINUTE, { cutsPower: true }),
};

test.for([
  [84, {}, "drained:"],
  [85, {}, "drained: evict-daemon edge"],
  [85, refused(START + 85 * SECOND), "drained: force-delete edge"],
  [85, { pods: [daemon("dns", { critical: true })] }, "drained: evict-daemon dns"],
  [114, WITH_SLOW_ENDPOINT, "drained:"],
  [115, WITH_SLOW_ENDPOINT, "drained: evict-daemon dns"],
] as const)("%d s after a Spot warning, case %#", ([seconds, changes, expected]) => {
  expect(gist({ ...SPOT, ...changes }, seconds * SECOND)).toBe(expected);
});

test.for([
  ["Terminating:Wait", true],
  ["Terminating:Proceed", true],
  ["Terminated", true],
  [undefined, true],
  ["Warmed:Stopped", true],
  ["Warmed:Running", false],
  ["Terminating:Retained", false],
  ["Pending", false],
  ["InService", false],
] as const)("after the release, the successors on an instance that is %s are evicted: %s", ([state, expected]) => {
  const instance = state && ({ lifecycle: lifecycleOf(state) } as never);

  expect(daemonEvictionAfterRelease(markedNode(UNDER_WAY), instance, START + NOW) !== undefined).toBe(expected);
});
