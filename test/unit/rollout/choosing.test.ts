import { expect, test } from "vitest";
import { kubeletVersion, labelSelector } from "../../../src/commands/cli/values.ts";
import type { NodeView, PodView } from "../../../src/core/model/cluster.ts";
import type { Instance, LaunchSpec } from "../../../src/core/model/fleet.ts";
import { inquire } from "../../../src/core/model/queries.ts";
import { isOutdated, pinned } from "../../../src/core/rollout/drift.ts";
import { isSelected, type Selection } from "../../../src/core/rollout/selection.ts";
import { sizeToHold } from "../../../src/core/rollout/sizing.ts";
import { answering } from "../drain-views.ts";
import { GIB, instance, launch, member, node, pod, survey, template, ZONE_LABEL } from "./views.ts";

const at = (version: string, name?: string) => ({ template: template(version, name) });
const MIXED = {
  overrides: [
    { instanceType: "m6i.large", template: undefined },
    { instanceType: "m6g.large", ...at("$Latest", "arm") },
  ],
};

test.for<[string, Partial<LaunchSpec>, Partial<Instance>, boolean]>([
  ["the same version", {}, {}, false],
  ["another version", at("2"), {}, true],
  ["another template", at("1", "other"), {}, true],
  ["$Latest, on it", at("$Latest"), at("3"), false],
  ["$Latest, on the default", at("$Latest"), at("2"), true],
  ["$Default, on it", at("$Default"), at("2"), false],
  ["$Default, on the latest", at("$Default"), at("3"), true],
  ["the same launch configuration", { configurationName: "c1" }, { configurationName: "c1" }, false],
  ["another launch configuration", { configurationName: "c2" }, { configurationName: "c1" }, true],
  ["a template in place of a configuration", {}, { template: undefined, configurationName: "c1" }, true],
  ["an override on the main template", MIXED, {}, false],
  ["an override on its own template", MIXED, { type: "m6g.large", ...at("3", "arm") }, false],
  ["an override behind its own template", MIXED, { type: "m6g.large", ...at("2", "arm") }, true],
  ["a type that left the policy", MIXED, { type: "m5.large" }, true],
  ["an override by attributes", { overrides: [{ instanceType: undefined, template: undefined }] }, {}, false],
])("drift: %s", ([, spec, running, expected]) => {
  const target = pinned(launch(spec), () => ({ latest: 3, default: 2 }));
  expect(isOutdated(instance(running), target)).toBe(expected);
});

function selects(selection: Partial<Selection>) {
  const web = member({}, { labels: { role: "web", tier: "a" } });
  return isSelected(web, launch(), selection as Selection, 1000);
}

test("a kubelet version matches by whole parts", () => {
  const typed = ["1.33", "v1.33.4", "V1.33", "1.33.x", "v1.33.4-eks-113cf36", "1.3", "1.33.40", "1.34"];
  expect(typed.filter((text) => selects({ kubeletVersion: kubeletVersion(text) }))).toEqual(typed.slice(0, 5));
});

test("a selector reads as it does for kubectl", () => {
  const matching = ["role=web", "role == web, tier in (a, b)", "role", "!gpu", "gpu!=yes", "tier notin (b)"];
  const typed = [...matching, "role=db", "role=web,tier=b", "!role", "gpu"];
  expect(typed.filter((text) => selects({ selector: labelSelector(text) }))).toEqual(matching);
});

test("a node is selected only if every criterion holds", () => {
  expect(selects({ olderThanMs: 1000 })).toBe(true);
  expect(selects({ olderThanMs: 1001 })).toBe(false);
  expect(selects({ olderThanMs: 1000, outdated: true })).toBe(false);
});

const replicas = (count: number, changes: Partial<PodView>) =>
  Array.from({ length: count }, () => pod({ uid: crypto.randomUUID(), ...changes }));
const pods = (count: number, cpuMillis = 0, memoryBytes = 0) =>
  replicas(count, { requests: { cpuMillis, memoryBytes, pods: 1 } });
const WEB = [{ key: "app", operator: "In", values: ["web"] }];
const HOST = "kubernetes.io/hostname";
const apartBy = (topologyKey: string) => ({
  antiAffinity: [{ topologyKey, selector: WEB, namespaces: ["shop"], namespaceSelector: undefined }],
});
const spreadBy = (topologyKey: string, honorsTaints = false) => ({
  spread: [{ topologyKey, selector: WEB, maxSkew: 1, minDomains: 1, honorsAffinity: true, honorsTaints }],
});
const host = (name: string) => ({ name, labels: { [HOST]: name, [ZONE_LABEL]: "a" } });
const GPU = { cpuMillis: 0, memoryBytes: 0, pods: 1, others: { "nvidia.com/gpu": 1 } };
const TWO_GPUS = { allocatable: { ...node().allocatable, others: { "nvidia.com/gpu": 2 } } };
const { ask } = inquire(answering({ claimPlacement: [[{ key: ZONE_LABEL, operator: "In", values: ["b"] }]] }));
const sizesFor = (onBlue: PodView[], onGreen: PodView[] = [], greenNode: Partial<NodeView> = {}) => {
  const green = survey([member({}, { ...host("green-1"), ...(greenNode.zone && { labels: {} }), ...greenNode })]);
  const placed = new Map(Object.entries({ n1: onBlue, "green-1": onGreen }));
  return sizeToHold(green, [node(host("n1"))], { pods: placed, nodes: [], ask });
};
const DAEMON = { ...pods(1, 2000)[0], owner: { kind: "DaemonSet", name: "logs", uid: "u3" } };

test.for<[string, PodView[], PodView[], Partial<NodeView>, number]>([
  ["pods that fit", pods(4, 1000), [], {}, 1],
  ["CPU", pods(5, 1000), [], {}, 2],
  ["memory", pods(3, 0, 9 * GIB), [], {}, 3],
  ["pod count", pods(21), [], {}, 3],
  ["what green already runs", pods(4, 1000), pods(1, 1000), {}, 2],
  ["DaemonSets on each new node", pods(5, 1000), [DAEMON], {}, 3],
  ["blue's DaemonSets, which do not move", [...pods(4, 1000), DAEMON], [], {}, 1],
  ["a zone that green has no node in", pods(1), [], { zone: "b" }, 2],
  ["a cordoned green node", pods(1), [], { cordoned: true }, 2],
  ["anti-affinity by host", replicas(5, apartBy(HOST)), [], {}, 5],
  ["anti-affinity by zone, which no number of nodes can meet", replicas(5, apartBy(ZONE_LABEL)), [], {}, 2],
  [
    "anti-affinity that selects all of an app's pods but the first",
    replicas(4, apartBy(HOST)).map((pod, index) =>
      index === 0 ? { ...pod, labels: {}, antiAffinity: undefined } : pod,
    ),
    [],
    {},
    3,
  ],
  ["another pod's anti-affinity", pods(1), replicas(1, apartBy(HOST)), {}, 2],
  ["a host port", replicas(3, { hostPorts: [{ port: 80, protocol: "TCP", address: undefined }] }), [], {}, 3],
  ["an extended resource", replicas(5, { requests: GPU }), [], TWO_GPUS, 3],
  ["volumes in a zone that gets every other node", replicas(2, { ...apartBy(HOST), claimNames: ["data"] }), [], {}, 4],
  [
    "a node that is still starting",
    pods(1),
    [],
    { taints: [{ key: "node.cilium.io/agent-not-ready", effect: "NoSchedule" }] },
    1,
  ],
])("green is sized for %s", ([, onBlue, onGreen, greenNode, size]) => {
  expect(sizesFor(onBlue, onGreen, greenNode).size).toBe(size);
});

test("emptied blue nodes count in a spread, unless it honours taints", () => {
  expect(sizesFor(replicas(4, spreadBy(HOST)))).toMatchObject({ size: 1, sizeBesideBlue: 4 });
  expect(sizesFor(replicas(4, spreadBy(HOST, true)))).toMatchObject({ size: 1, sizeBesideBlue: 1 });
});

test("green is sized for thousands of pods, hundreds of them one to a node", () => {
  const others = replicas(5000, { labels: {}, owner: { kind: "ReplicaSet", name: "api", uid: "u7" } });
  expect(sizesFor([...others, ...replicas(300, apartBy(HOST))]).size).toBe(530);
});

test("green stops growing for a zone in which AWS launches nothing", () => {
  const elsewhere = [member({}, { name: "g1", zone: "b" }), member({}, { name: "g2", zone: "b" })];
  const green = survey(elsewhere, {}, { state: { desired: { was: 0, set: 2 } } as never });
  expect(sizeToHold(green, [node()], { pods: new Map([["n1", pods(1)]]), nodes: [], ask }).size).toBe(2);
});
