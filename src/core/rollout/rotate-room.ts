/** Where a rotation has room. AWS chooses each new instance's zone, and some pods can run in only one. */
import { isWorkload } from "../drain/verdict.ts";
import type { Member } from "../model/capacity.ts";
import { type NodeView, nameOf, type PodView } from "../model/cluster.ts";
import type { Ask } from "../model/queries.ts";
import { comingFor, forecastOf, shapeLike } from "../scheduling/forecast.ts";
import { NO_RESOURCES } from "../scheduling/resources.ts";
import { findRoom } from "../scheduling/search.ts";
import { emptiestZones } from "./packing.ts";
import { hasRoomWithout, oneOfEachKind } from "./removal.ts";
import { type GroupSnapshot, nodesOf, type RolloutSnapshot } from "./snapshot.ts";
import { wantOf } from "./state.ts";
import { removableAmong, zoneCounts } from "./zone-balance.ts";

export interface RoomFacts {
  group: GroupSnapshot;
  snapshot: RolloutSnapshot;
  ask: Ask;
}

/** A node with a pod that fits nowhere until AWS launches an instance in one of `zones`. */
export interface Stranded {
  member: Member;
  pod: PodView;
  zones: readonly string[];
}

/** Each costs reads, and a zone's nodes are much alike. */
const MOST_JUDGED_PER_ZONE = 5;

function workloadOn({ node }: Member, ask: Ask): PodView[] {
  const pods = node ? ask("pods", { on: "node", nodeName: node.name }) : [];
  return typeof pods === "string" ? [] : pods.filter((pod) => isWorkload(pod) && pod.owner && !pod.stopping);
}

/** The zones in which the group's next node would take the pod, once `leaving` has gone. */
function zonesFor(pod: PodView, leaving: Member, { group, snapshot, ask }: RoomFacts): string[] {
  const [model] = nodesOf(group.members).toSorted((a, b) => b.createdAtMs - a.createdAtMs);
  const nodes = snapshot.nodes.filter(({ name }) => name !== leaving.node?.name);
  return group.group.zones.filter((zone) => {
    const coming = [{ name: zone, sinceMs: 0, shape: model && shapeLike(model, `+${zone}`, zone) }];
    const suitable = comingFor(pod, { nodes, coming }, ask);
    return suitable === "pending" || suitable.length > 0;
  });
}

/** The member's pods that fit no node that stays, after those of the members `ahead` have been placed. */
function homelessOn(member: Member, ahead: readonly Member[], { snapshot, ask }: RoomFacts): PodView[] {
  const isOutdated = (node: NodeView | undefined, { state }: GroupSnapshot): boolean =>
    (wantOf(node, state) ?? "keep") !== "keep";
  const outdated = new Set(
    snapshot.groups.flatMap((group) => nodesOf(group.members).filter((node) => isOutdated(node, group))),
  );
  const gone = nodesOf([member, ...ahead]);
  const nodes = snapshot.nodes.filter((node) => !gone.includes(node));
  const candidates = forecastOf(nodes, (node) => outdated.has(node)).staying;
  const pods = workloadOn(member, ask);
  const earlier = ahead.flatMap((other) => workloadOn(other, ask));
  return oneOfEachKind(pods).filter((pod) => {
    const before = [...earlier, ...pods.slice(0, pods.indexOf(pod))];
    return findRoom(pod, { nodes, candidates, ahead: before }, ask).room === "does-not-fit";
  });
}

function strandingOf(member: Member, homeless: readonly PodView[], facts: RoomFacts): Stranded | undefined {
  // Its pods are down already, and lose nothing by moving.
  if (!member.node?.ready) return undefined;
  return homeless
    .values()
    .map((pod) => ({ member, pod, zones: zonesFor(pod, member, facts) }))
    .find(({ zones }) => zones.length > 0 && zones.length < facts.group.group.zones.length);
}

/** The spares are given back with the last nodes, so the only ones that the group can shrink by are kept for then. */
function removableLast(waiting: readonly Member[], { group }: RoomFacts): readonly Member[] {
  const removable = removableAmong(waiting, group);
  if (removable.length > (group.state?.extra ?? 0)) return waiting;
  return [...waiting.filter((member) => !removable.includes(member)), ...removable];
}

/** Up to `count` of `waiting` to drain now: those whose pods fit, and then those that no choice of zone would help. */
export function chooseByRoom(
  waiting: readonly Member[],
  draining: readonly Member[],
  count: number,
  facts: RoomFacts,
): { next: Member[]; stranded: Stranded[] } {
  const byZone = Map.groupBy(waiting, ({ instance }) => instance.zone);
  const judged = new Set([...byZone.values()].flatMap((members) => members.slice(0, count + MOST_JUDGED_PER_ZONE)));
  const [next, crowded, stranded]: [Member[], Member[], Stranded[]] = [[], [], []];
  for (const member of removableLast(waiting, facts).filter((each) => judged.has(each))) {
    if (next.length >= count) break;
    const homeless = homelessOn(member, [...draining, ...next], facts);
    const stranding = strandingOf(member, homeless, facts);
    if (stranding) stranded.push(stranding);
    else (homeless.length === 0 || !member.node?.ready ? next : crowded).push(member);
  }
  return { next: [...next, ...crowded].slice(0, count), stranded };
}

function isReplacedIn(zones: readonly string[], member: Member, { group }: RoomFacts): boolean {
  return emptiestZones(zoneCounts(group, member)).every((zone) => zones.includes(zone));
}

/** Whether the pod would run once the drained member had been terminated and replaced, and not before. */
export function needsReplacementOf(member: Member, pod: PodView, facts: RoomFacts): boolean {
  const { group, snapshot, ask } = facts;
  const hasRoom = (judged: PodView): boolean => hasRoomWithout(judged, nodesOf([member]), snapshot.nodes, ask);
  if (!pod.unschedulable || hasRoom(pod)) return false;
  const zones = zonesFor(pod, member, facts);
  // A pod that lacks only CPU or memory says that the new nodes hold less than the old, and the next would not mend that.
  const isTied = zones.length < group.group.zones.length || !hasRoom({ ...pod, requests: NO_RESOURCES });
  return isTied && isReplacedIn(zones, member, facts);
}

/** Whether AWS launches elsewhere although these zones are the emptiest by far, as it does when they have no capacity. */
function arePassedOver(zones: readonly string[], { group }: RoomFacts): boolean {
  const counts = zoneCounts(group);
  return zones.every((zone) => Math.max(...counts.values()) - (counts.get(zone) ?? 0) > 1);
}

/** With no more spares to be had: a node whose own replacement, or another outdated node, will take its pods. */
export function lastResort(stranded: readonly Stranded[], facts: RoomFacts): Member | undefined {
  const { snapshot, ask } = facts;
  const isSettled = ({ member, pod, zones }: Stranded): boolean =>
    (isReplacedIn(zones, member, facts) && !arePassedOver(zones, facts)) ||
    hasRoomWithout(pod, nodesOf([member]), snapshot.nodes, ask);
  return stranded.find(isSettled)?.member;
}

export function plightOf({ member, pod, zones }: Stranded): string {
  return `pod ${nameOf(pod)} on ${member.node?.name} needs a new node in ${zones.join(" or ")}`;
}

/** One that never joined; else one whose pods fit elsewhere, from the fullest zone, the emptiest and newest first. */
export function spareAmong(members: readonly Member[], facts: RoomFacts): Member | undefined {
  const counts = zoneCounts(facts.group);
  const fullness = ({ instance }: Member): number => counts.get(instance.zone) ?? 0;
  const likeliest = members
    .toSorted((a, b) => fullness(b) - fullness(a) || (b.node?.createdAtMs ?? 0) - (a.node?.createdAtMs ?? 0))
    .slice(0, MOST_JUDGED_PER_ZONE * counts.size);
  const load = (member: Member): number => workloadOn(member, facts.ask).length;
  const ranked = likeliest.toSorted((a, b) => fullness(b) - fullness(a) || load(a) - load(b));
  return (
    members.find(({ node }) => !node?.ready) ??
    ranked.find((member) => homelessOn(member, [], facts).length === 0) ??
    ranked[0]
  );
}
