import type { Member } from "../model/capacity.ts";
import type { NodeView } from "../model/cluster.ts";
import type { Group, Refresh } from "../model/fleet.ts";
import { isInTerminateHook, isRefreshAdvancing, isStaying } from "../model/fleet.ts";
import { digestOf } from "../model/text.ts";
import { earliest, latest, SECOND_MS } from "../model/time.ts";
import type { StartedReplacement } from "../replacement/record.ts";
import { nodesOf } from "../rollout/snapshot.ts";
import type { RolloutState } from "../rollout/state.ts";
import { isWindingDown, rolloutOf } from "../rollout/state.ts";
import { hasStarted } from "../scheduling/usable.ts";
import type { Brake } from "./record.ts";
import { buildOf, cameUpAtMs } from "./record.ts";

/** New nodes are on trial while they take over from old ones, whoever started that. */

export interface Trial {
  id: string;
  group: string;
  holds: readonly string[];
  sinceMs: number;
  inPlace?: boolean;
  /** Nodes are replaced one by one over days, so that earlier ones of the same build are on trial too. */
  isGradual?: boolean;
  /** That the pods are meant to go to this ASG is a guess, so it answers only for those that do. */
  isGuessed?: boolean;
}

export interface GroupState {
  group: Group;
  refresh: Refresh | undefined;
  members: readonly Member[];
}

/** Each is watched on several nodes, and a blue/green move has few targets. */
const MOST_GREEN_GROUPS = 10;

function ofRefresh({ group: { name }, refresh, members }: GroupState): Trial | undefined {
  const sinceMs = refresh?.startedAtMs;
  if (refresh === undefined || sinceMs === undefined) return undefined;
  // AWS may call a refresh successful while its last hooks are open.
  const isDraining =
    refresh.status === "Successful" &&
    members.some(({ instance, node }) => isInTerminateHook(instance) && (node?.createdAtMs ?? Infinity) < sinceMs);
  if (!isRefreshAdvancing(refresh) && refresh.status !== "Baking" && !isDraining) return undefined;
  return { id: refresh.id, group: name, holds: [name], sinceMs, inPlace: refresh.replacesRootVolumes };
}

function trialIdOf({ kind, id, at }: RolloutState): string {
  return `${kind} ${id} ${at}`;
}

function ofCommand({ group }: GroupState, all: readonly GroupState[]): Trial | undefined {
  const state = rolloutOf(group);
  if (state === undefined || state.kind === "refresh" || isWindingDown(state)) return undefined;
  const id = trialIdOf(state);
  if (state.kind === "rotate") return { id, group: group.name, holds: [group.name], sinceMs: state.at * SECOND_MS };
  if (state.stage !== "receive") return undefined;
  const blues = all.filter(
    (other) => rolloutOf(other.group)?.id === state.id && rolloutOf(other.group)?.stage !== "receive",
  );
  return { id, group: group.name, holds: blues.map((blue) => blue.group.name), sinceMs: 0 };
}

function ofPolicy({ group: { name }, members }: GroupState, started: readonly StartedReplacement[]): Trial | undefined {
  const own = started.filter(({ instanceId }) => members.some(({ instance }) => instance.id === instanceId));
  if (own.length === 0) return undefined;
  const sinceMs = earliest(own.map(({ at }) => at));
  return { id: `policy ${sinceMs}`, group: name, holds: [name], sinceMs, isGradual: true };
}

/** Nothing says where the pods of an ASG that is scaled to zero are meant to go. The ASGs that are all newer will do. */
function ofScaleToZero(all: readonly GroupState[]): Trial[] {
  const createdAtMs = ({ members }: GroupState): number[] => nodesOf(members).map((node) => node.createdAtMs);
  const blues = all.filter(
    ({ group, members }) => group.desired === 0 && members.some(({ instance }) => isInTerminateHook(instance)),
  );
  if (blues.length === 0) return [];
  const holds = blues.map(({ group }) => group.name);
  const blueAtMs = earliest(blues.map((blue) => latest(createdAtMs(blue))));
  return all
    .filter((each) => each.group.desired > 0 && each.members.length > 0 && earliest(createdAtMs(each)) > blueAtMs)
    .slice(0, MOST_GREEN_GROUPS)
    .map(({ group }) => ({ id: `from ${digestOf(holds)}`, group: group.name, holds, sinceMs: 0, isGuessed: true }));
}

/** At most one for each group. */
export function trialsOf(all: readonly GroupState[], started: readonly StartedReplacement[]): Trial[] {
  const own = all.flatMap((each) => ofRefresh(each) ?? ofCommand(each, all) ?? ofPolicy(each, started) ?? []);
  return [...own, ...ofScaleToZero(all).filter(({ group }) => !own.some((trial) => trial.group === group))];
}

export function membersOnTrial({ sinceMs, inPlace, isGradual }: Trial, members: readonly Member[]): Member[] {
  const staying = members.filter(
    ({ instance, node, leaving }) => isStaying(instance) && node !== undefined && !leaving,
  );
  const added = staying.filter(({ node }) => node && cameUpAtMs(node, inPlace) >= sinceMs);
  if (!isGradual) return added;
  const builds = new Set(added.map(({ instance }) => buildOf(instance)));
  const hasNewBuild = ({ instance }: Member): boolean => builds.has(buildOf(instance));
  return members.every(hasNewBuild) ? added : staying.filter(hasNewBuild);
}

const WATCHED_AT_EACH_END = 5;

/** A bad image shows on any of its nodes. The oldest show slow failures, and the newest have the pods just moved. */
export function sampleOf(nodes: readonly NodeView[]): NodeView[] {
  const started = nodes.filter(hasStarted).sort((a, b) => a.createdAtMs - b.createdAtMs);
  return [...new Set([...started.slice(0, WATCHED_AT_EACH_END), ...started.slice(-WATCHED_AT_EACH_END)])];
}

/** A rollout that began after the brake is the way back, even if the controller has yet to see it. */
export function stopsRolloutOf(
  { stage, group: name, trial }: Brake,
  { group, refresh }: Pick<GroupState, "group" | "refresh">,
): boolean {
  const state = rolloutOf(group);
  if (stage !== "stopped" || group.name !== name) return false;
  return (refresh?.id === trial && isRefreshAdvancing(refresh)) || (state !== undefined && trialIdOf(state) === trial);
}
