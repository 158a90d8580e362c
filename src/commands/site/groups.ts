import { distance } from "fastest-levenshtein";
import type { Member } from "../../core/capacity.ts";
import { type NodeView, realFirst } from "../../core/cluster.ts";
import { isFenced } from "../../core/drain/marks.ts";
import { UserError } from "../../core/errors.ts";
import {
  type Activity,
  type GroupListing,
  isStaying,
  type LaunchSpec,
  type TemplateVersions,
} from "../../core/fleet.ts";
import { hasTag, isOurHook } from "../../core/ownership.ts";
import { isAlias, pinned, templatesOf } from "../../core/rollout/drift.ts";
import type { GroupScene, GroupSurvey } from "../../core/rollout/scene.ts";
import { liveRolloutOf } from "../../core/rollout/state.ts";
import { plainText } from "../../core/text.ts";
import type { AwsSite } from "./site.ts";

const LONGEST_NAME = 255;

export function nearMatches(typed: string, names: readonly string[]): string {
  const lower = typed.toLowerCase().slice(0, LONGEST_NAME);
  const near = names
    .map((name) => ({ name, edits: name.toLowerCase().includes(lower) ? 1 : distance(lower, name.toLowerCase()) }))
    .filter(({ edits }) => edits <= Math.max(2, lower.length / 3))
    .sort((a, b) => a.edits - b.edits);
  return near
    .slice(0, 3)
    .map(({ name }) => name)
    .join(" or ");
}

/** In the order typed. A name in the wrong letter case is taken if only one group has it. */
export async function findGroups(typed: readonly string[], site: AwsSite): Promise<GroupListing[]> {
  const listings = await site.operations.listings([...new Set(typed)].filter(({ length }) => length <= LONGEST_NAME));
  const byName = new Map(listings.map((listing) => [listing.group.name, listing]));
  if (typed.every((name) => byName.has(name))) return [...new Set(typed)].flatMap((name) => byName.get(name) ?? []);

  const all = await site.operations.groupNames();
  const names = typed.map((name) => {
    const [match, rival] = byName.has(name) ? [name] : all.filter((each) => each.toLowerCase() === name.toLowerCase());
    if (match !== undefined && rival === undefined) return match;
    const near = nearMatches(name, all);
    const hint = near ? `did you mean ${near}?` : "check the name, --region and --profile";
    throw new UserError(`there is no Auto Scaling group "${plainText(name, 100)}"; ${hint}`);
  });
  const found = await site.operations.listings([...new Set(names)]);
  return found.sort((a, b) => names.indexOf(a.group.name) - names.indexOf(b.group.name));
}

export function nodesByInstance(nodes: Iterable<NodeView>): Map<string | undefined, NodeView> {
  const realLast = [...nodes].sort(realFirst).reverse();
  return new Map(realLast.map((node) => [node.instanceId, node]));
}

export async function recentActivities(groupName: string, site: AwsSite, most = 100): Promise<Activity[]> {
  const activities: Activity[] = [];
  for await (const activity of site.fleet.activities(groupName)) if (activities.push(activity) === most) break;
  return activities;
}

export async function sceneOf(
  { group, instances }: GroupListing,
  nodes: ReadonlyMap<string | undefined, NodeView>,
  site: AwsSite,
): Promise<GroupScene> {
  const isShort = instances.filter(isStaying).length < group.desired;
  const [refresh, activities] = await Promise.all([
    site.fleet.latestRefresh(group.name),
    isShort ? recentActivities(group.name, site) : [],
  ]);
  const newestLaunch = activities.find(({ transition }) => transition === "launch");
  const members = instances.map((instance): Member => {
    const node = nodes.get(instance.id);
    return { instance, node, leaving: node !== undefined && isFenced(node) };
  });
  return {
    group,
    members,
    refresh,
    state: liveRolloutOf(group, refresh),
    launchFailure: newestLaunch?.status === "failed" ? newestLaunch.message : undefined,
  };
}

export async function pin(spec: LaunchSpec, site: AwsSite): Promise<LaunchSpec> {
  const versions = new Map<string | undefined, TemplateVersions>();
  for (const template of templatesOf(spec).filter(isAlias)) {
    if (!versions.has(template.id ?? template.name))
      versions.set(template.id ?? template.name, await site.fleet.templateVersions(template));
  }
  return pinned(spec, (template) => versions.get(template.id ?? template.name));
}

export function surveyGroups(
  listings: readonly GroupListing[],
  nodes: Iterable<NodeView>,
  site: AwsSite,
): Promise<GroupSurvey[]> {
  const byInstance = nodesByInstance(nodes);
  return Promise.all(
    listings.map(async (listing): Promise<GroupSurvey> => {
      const [scene, hooks] = await Promise.all([
        sceneOf(listing, byInstance, site),
        site.fleet.hooks(listing.group.name),
      ]);
      const isTagged = hasTag(listing.group.tags, site.ownership.tag);
      return { ...scene, hooks, isTagged, ourHooks: hooks.filter((hook) => isOurHook(hook, site.ownership)) };
    }),
  );
}
