import { isFenced } from "../../core/drain/marks.ts";
import type { Member } from "../../core/model/capacity.ts";
import { type NodeView, realFirst } from "../../core/model/cluster.ts";
import {
  type Activity,
  type GroupListing,
  type Hook,
  type Instance,
  isStaying,
  type Refresh,
} from "../../core/model/fleet.ts";
import { hasTag, isOurHook } from "../../core/model/ownership.ts";
import type { GroupSnapshot, GroupSurvey } from "../../core/rollout/snapshot.ts";
import { liveRolloutOf } from "../../core/rollout/state.ts";
import { BRAKES, isBraked } from "../../core/verdict/brake.ts";
import { ROLLOUTS } from "../../core/verdict/rollout-record.ts";
import { suspensionsOn } from "../../core/verdict/suspension.ts";
import type { AwsSession, Session } from "./session.ts";

export function nodesByInstance(nodes: Iterable<NodeView>): Map<string | undefined, NodeView> {
  const realLast = [...nodes].sort(realFirst).reverse();
  return new Map(realLast.map((node) => [node.instanceId, node]));
}

export function membersOf(instances: readonly Instance[], nodes: ReadonlyMap<string | undefined, NodeView>): Member[] {
  return instances.map((instance) => {
    const node = nodes.get(instance.id);
    return { instance, node, leaving: node !== undefined && isFenced(node) };
  });
}

export function isMemberOf(groups: readonly GroupSnapshot[]): (instanceId: string) => boolean {
  const ids = new Set(groups.flatMap(({ members }) => members.map(({ instance }) => instance.id)));
  return (instanceId) => ids.has(instanceId);
}

export async function recentActivities(groupName: string, session: AwsSession, most = 100): Promise<Activity[]> {
  const activities: Activity[] = [];
  for await (const activity of session.fleet.activities(groupName)) if (activities.push(activity) === most) break;
  return activities;
}

export async function groupSnapshotOf(
  { group, instances }: GroupListing,
  nodes: ReadonlyMap<string | undefined, NodeView>,
  session: AwsSession & Partial<Pick<Session, "lease">>,
  latestRefresh: Promise<Refresh | undefined> = session.fleet.latestRefresh(group.name),
): Promise<GroupSnapshot> {
  const isShort = instances.filter(isStaying).length < group.desired;
  const [refresh, activities] = await Promise.all([
    latestRefresh,
    isShort ? recentActivities(group.name, session) : [],
  ]);
  const isOwn = (each: { group: string }): boolean => each.group === group.name;
  const newestLaunch = activities.find(({ transition }) => transition === "launch");
  return {
    group,
    members: membersOf(instances, nodes),
    refresh,
    state: liveRolloutOf(group, refresh),
    isBraked: isBraked(group.name, session.lease, session.clock.now()),
    rollout: ROLLOUTS.of(session.lease).rollouts.find(isOwn),
    lastChange: ROLLOUTS.of(session.lease).changes.find(isOwn),
    brake: BRAKES.of(session.lease).brakes.find(isOwn),
    suspension: suspensionsOn(session.lease).find(isOwn),
    launchFailure: newestLaunch?.status === "failed" ? newestLaunch.message : undefined,
  };
}

export function surveyOf(snapshot: GroupSnapshot, hooks: Hook[], { ownership }: AwsSession): GroupSurvey {
  const ourHooks = hooks.filter((hook) => isOurHook(hook, ownership));
  return { ...snapshot, hooks, ourHooks, isTagged: hasTag(snapshot.group.tags, ownership.tag) };
}

export function surveyGroups(
  listings: readonly GroupListing[],
  nodes: Iterable<NodeView>,
  session: AwsSession,
): Promise<GroupSurvey[]> {
  const byInstance = nodesByInstance(nodes);
  return Promise.all(
    listings.map(async (listing): Promise<GroupSurvey> => {
      const [snapshot, hooks] = await Promise.all([
        groupSnapshotOf(listing, byInstance, session),
        session.fleet.hooks(listing.group.name),
      ]);
      return surveyOf(snapshot, hooks, session);
    }),
  );
}
