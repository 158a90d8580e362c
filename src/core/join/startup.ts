/** A Node turns Ready before it can run what its peers run. */

import type { Member, Startup } from "../model/capacity.ts";
import type { NodeView } from "../model/cluster.ts";
import { earliest } from "../model/time.ts";
import { isExtendedResource } from "../scheduling/resources.ts";
import { isStartupTaint } from "../scheduling/usable.ts";

/** The kubelet lists the CSI drivers that have registered with it here, as the keys of a JSON object. */
export const CSI_DRIVERS_ANNOTATION = "csi.volume.kubernetes.io/nodeid";
const INSTANCE_TYPE_LABEL = "node.kubernetes.io/instance-type";

type StartupOf = (node: NodeView) => Startup | undefined;

const offers = new WeakMap<NodeView, ReadonlySet<string>>();

/** What agents have added to the Node since it registered. */
function offersOf(node: NodeView): ReadonlySet<string> {
  const known = offers.get(node);
  if (known !== undefined) return known;
  const drivers = (node.annotations[CSI_DRIVERS_ANNOTATION] ?? "").matchAll(/"([\w.-]+)"\s*:/g);
  const found = new Set([
    ...Object.keys(node.allocatable.others ?? {})
      .filter(isExtendedResource)
      .map((name) => `the resource ${name}`),
    ...drivers.map(([, name]) => `the CSI driver ${name}`),
  ]);
  offers.set(node, found);
  return found;
}

function commonOffersOf(nodes: readonly NodeView[]): string[] {
  const [first] = nodes;
  return [...(first ? offersOf(first) : [])].filter((offer) => nodes.every((node) => offersOf(node).has(offer)));
}

/** A taint that all of the Ready nodes carry, and one of them for longer than a join may take, is permanent. */
function awaitedTaintAmong(ready: readonly NodeView[], joinTimeoutMs: number, nowMs: number): StartupOf {
  const isEstablished = ready.some(({ createdAtMs }) => nowMs >= createdAtMs + joinTimeoutMs);
  const carriers = Map.groupBy(
    ready.flatMap(({ taints }) => [...new Set(taints.filter(isStartupTaint).map(({ key }) => key))]),
    (key) => key,
  );
  return ({ taints }) => {
    const all = taints.filter(isStartupTaint).map(({ key }) => ({
      text: `its Node still has the startup taint ${key}`,
      failsJoin: (carriers.get(key)?.length ?? 0) < ready.length,
    }));
    return all.find(({ failsJoin }) => failsJoin) ?? (isEstablished ? undefined : all[0]);
  };
}

/**
 * A node is expected to get what all the established nodes of its type have, since an agent may run on only some of
 * them. A new build may lack one on purpose. So the wait ends by itself, and a node that has sat it out spares the next.
 */
function awaitedOfferAmong(ready: readonly NodeView[], joinTimeoutMs: number, nowMs: number): StartupOf {
  const typeOf = ({ labels }: NodeView): string | undefined => labels[INSTANCE_TYPE_LABEL];
  const isEstablished = ({ readyChangedAtMs }: NodeView): boolean => nowMs >= readyChangedAtMs + joinTimeoutMs;
  const byType = Map.groupBy(ready, typeOf);
  const expectedOf = (type: string | undefined): string[] => {
    const alike = byType.get(type) ?? [];
    if (alike.some(isEstablished)) return commonOffersOf(alike.filter(isEstablished));
    return [
      ...new Set([...alike.flatMap((node) => [...offersOf(node)]), ...commonOffersOf(ready.filter(isEstablished))]),
    ];
  };
  const expected = new Map<string | undefined, string[]>();
  return (node) => {
    if (!node.ready || isEstablished(node)) return undefined;
    const type = typeOf(node);
    if (!expected.has(type)) expected.set(type, expectedOf(type));
    const missing = expected.get(type)?.find((offer) => !offersOf(node).has(offer));
    if (missing === undefined) return undefined;
    const untilMs = node.readyChangedAtMs + joinTimeoutMs;
    return { text: `its Node lacks ${missing}, which its peers have`, failsJoin: false, untilMs };
  };
}

/** Finds what a node of this group still waits for. */
export function startupAmong(group: readonly NodeView[], joinTimeoutMs: number, nowMs: number): StartupOf {
  const ready = group.filter((node) => node.ready);
  const taintOf = awaitedTaintAmong(ready, joinTimeoutMs, nowMs);
  const offerOf = awaitedOfferAmong(ready, joinTimeoutMs, nowMs);
  return (node) => taintOf(node) ?? offerOf(node);
}

/** One group's members, each with what its node still waits for. */
export function withStartups(members: readonly Member[], joinTimeoutMs: number, nowMs: number): Member[] {
  const mayWait = ({ node }: Member): boolean =>
    node !== undefined && (nowMs < node.readyChangedAtMs + joinTimeoutMs || node.taints.some(isStartupTaint));
  if (!members.some(mayWait)) return [...members];
  const nodes = members.flatMap(({ node }) => node ?? []);
  const startupOf = startupAmong(nodes, joinTimeoutMs, nowMs);
  return members.map((member) => {
    const startup = member.node && startupOf(member.node);
    return startup ? { ...member, startup } : member;
  });
}

/** Until when `withStartups` gives the same answer, if no Node changes. */
export function startupsHoldUntilMs(members: readonly Member[], joinTimeoutMs: number, nowMs: number): number {
  const timesMs = members.flatMap(({ node }) => (node ? [node.createdAtMs, node.readyChangedAtMs] : []));
  return earliest(timesMs.filter((atMs) => atMs + joinTimeoutMs > nowMs)) + joinTimeoutMs;
}
