import { lifecycleOf } from "../../../src/aws/lifecycle.ts";
import type { Member } from "../../../src/core/model/capacity.ts";
import type { NodeView, PodView } from "../../../src/core/model/cluster.ts";
import type { Group, Instance, LaunchSpec } from "../../../src/core/model/fleet.ts";
import type { GroupSurvey } from "../../../src/core/rollout/snapshot.ts";

export const GIB = 2 ** 30;
export const ZONE_LABEL = "topology.kubernetes.io/zone";

export const template = (version: string, name = "workers") => ({ id: `lt-${name}`, name, version });

export const launch = (changes: Partial<LaunchSpec> = {}) =>
  ({ template: template("1"), mixed: false, overrides: [], ...changes }) as LaunchSpec;

export const instance = (changes: Partial<Instance> = {}) =>
  ({
    id: "i-1",
    groupName: "blue",
    zone: "a",
    lifecycle: lifecycleOf("InService"),
    type: "m6i.large",
    weight: 1,
    template: template("1"),
    ...changes,
  }) as Instance;

export const node = ({ zone = "a", ...changes }: Partial<NodeView> = {}) =>
  ({
    name: "n1",
    zone,
    ready: true,
    createdAtMs: 0,
    kubeletVersion: "v1.33.4-eks-113cf36",
    labels: { [ZONE_LABEL]: zone },
    annotations: {},
    taints: [],
    allocatable: { cpuMillis: 4000, memoryBytes: 16 * GIB, pods: 10 },
    ...changes,
  }) as NodeView;

export const member = (ofInstance: Partial<Instance> = {}, ofNode: Partial<NodeView> = {}): Member => ({
  instance: instance(ofInstance),
  node: node(ofNode),
  leaving: false,
});

export const pod = (changes: Partial<PodView> = {}) =>
  ({
    namespace: "shop",
    name: "web-1",
    labels: { app: "web", "pod-template-hash": "1" },
    annotations: {},
    owner: { kind: "ReplicaSet", name: "web", uid: "u1" },
    phase: "running",
    ready: true,
    graceMs: 30_000,
    tolerations: [],
    placement: [],
    claimNames: [],
    requests: { cpuMillis: 100, memoryBytes: GIB, pods: 1 },
    ...changes,
  }) as PodView;

export function survey(members: Member[], group: Partial<Group> = {}, changes: Partial<GroupSurvey> = {}) {
  const sizes = { min: 0, max: 10, desired: members.length };
  return {
    group: {
      name: "blue",
      tags: {},
      ...sizes,
      zones: ["a", "b"],
      launch: launch(),
      suspended: [],
      balancerIds: [],
      ...group,
    },
    members,
    isTagged: true,
    hooks: [],
    ourHooks: [{ transition: "terminate" }],
    ...changes,
  } as GroupSurvey;
}
