import type { AwaitedTaint, Member } from "../model/capacity.ts";
import type { NodeView } from "../model/cluster.ts";
import { isStartupTaint } from "../scheduling/usable.ts";

/**
 * Finds the startup taint that a node of this group still has to lose. One that all of the group's Ready nodes carry,
 * and one of them for longer than a join may take, is permanent, and nothing waits for it.
 */
export function awaitedTaintAmong(
  group: readonly NodeView[],
  joinTimeoutMs: number,
  nowMs: number,
): (node: NodeView) => AwaitedTaint | undefined {
  const ready = group.filter((node) => node.ready);
  const isEstablished = ready.some(({ createdAtMs }) => nowMs >= createdAtMs + joinTimeoutMs);
  const carriers = Map.groupBy(
    ready.flatMap(({ taints }) => [...new Set(taints.filter(isStartupTaint).map(({ key }) => key))]),
    (key) => key,
  );
  return ({ taints }) => {
    const all = taints
      .filter(isStartupTaint)
      .map(({ key }) => ({ key, liftsElsewhere: (carriers.get(key)?.length ?? 0) < ready.length }));
    return all.find(({ liftsElsewhere }) => liftsElsewhere) ?? (isEstablished ? undefined : all[0]);
  };
}

/** One group's members, each with the startup taint that it still has to lose. */
export function withAwaitedTaints(members: readonly Member[], joinTimeoutMs: number, nowMs: number): Member[] {
  if (!members.some(({ node }) => node?.taints.some(isStartupTaint))) return [...members];
  const nodes = members.flatMap(({ node }) => node ?? []);
  const awaitedOn = awaitedTaintAmong(nodes, joinTimeoutMs, nowMs);
  return members.map((member) => {
    const awaitedTaint = member.node && awaitedOn(member.node);
    return awaitedTaint ? { ...member, awaitedTaint } : member;
  });
}

export function stillTainted({ key }: AwaitedTaint): string {
  return `its Node still has the startup taint ${key}`;
}
