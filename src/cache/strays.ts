import { KARPENTER_LABEL } from "../core/drain/outlook.ts";
import type { Candidate } from "../core/enrolment/protection.ts";
import type { NodeView } from "../core/model/cluster.ts";
import { hasTag, type TagFilter } from "../core/model/ownership.ts";
import type { Fleet } from "../core/model/ports.ts";

/** Finds the ASGs that have Nodes in this cluster and lack its tag. It asks about each instance once. */
export class Strays {
  readonly #fleet: Fleet;
  readonly #tag: TagFilter;
  /** By instance id. Undefined for one that is in no ASG. */
  #groupNames = new Map<string, string | undefined>();

  constructor(fleet: Fleet, tag: TagFilter) {
    this.#fleet = fleet;
    this.#tag = tag;
  }

  async among(nodes: readonly NodeView[], isInTaggedGroup: (instanceId: string) => boolean): Promise<Candidate[]> {
    const ids = nodes.flatMap(({ instanceId, labels }) =>
      instanceId && !(KARPENTER_LABEL in labels) && !isInTaggedGroup(instanceId) ? instanceId : [],
    );
    const instances = await this.#fleet.instances(ids.filter((id) => !this.#groupNames.has(id)));
    const found = new Map(instances.map(({ id, groupName }) => [id, groupName]));
    this.#groupNames = new Map(ids.map((id) => [id, found.get(id) ?? this.#groupNames.get(id)]));
    const byGroup = Map.groupBy(this.#groupNames.values(), (name) => name);
    const groups = await this.#fleet.groupsNamed([...byGroup.keys()].filter((name) => name !== undefined));
    return groups
      .filter(({ tags }) => !hasTag(tags, this.#tag))
      .map((group) => ({
        group,
        isTagged: false,
        hooks: [],
        ourHooks: [],
        nodes: byGroup.get(group.name)?.length ?? 0,
      }));
  }
}
