import type { KubeObject } from "../kube/api.ts";
import { ADMIN_USER, type Call } from "../kube/audit.ts";

export const LEAVING_TAINT = "lastcall/leaving";
const SHIELD = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

export const isFenced = (node: KubeObject): boolean =>
  node.spec.unschedulable === true &&
  node.spec.taints?.some(({ key, effect }: KubeObject) => key === LEAVING_TAINT && effect === "NoSchedule") === true;

/** Every stored version of every Node, oldest first. It comes from the audit log, so it has authors and no lag. */
export function nodeWrites(calls: Call[]): Call[] {
  const versionOf = (call: Call) => Number(call.response.metadata.resourceVersion);
  return calls
    .filter((call) => call.response?.kind === "Node" && !call.uri.includes("dryRun"))
    .sort((a, b) => versionOf(a) - versionOf(b) || a.atMs - b.atMs);
}

/** When the fence that stood at `atMs` went up, or nothing if none stood. */
export function fencedSinceMs(writes: Call[], node: string, atMs: number): number | undefined {
  let sinceMs: number | undefined;
  for (const write of writes) {
    if (write.response.metadata.name !== node || write.atMs > atMs) continue;
    sinceMs = isFenced(write.response) ? (sinceMs ?? write.atMs) : undefined;
  }
  return sinceMs;
}

/** The taints, cordons, labels, conditions and shields that the lab set and the product then removed or changed. */
export function foreignMarksRemoved(writes: Call[]): string[] {
  const marksByNode = new Map<string, { all: string[]; theLabs: string[] }>();
  const removed: string[] = [];
  for (const { user, verb, request, response: node } of writes) {
    const before = marksByNode.get(node.metadata.uid) ?? { all: [], theLabs: [] };
    const all = marksOf(node);
    // An answer also shows others' marks, and is the first to do so if their own write's answer was never sent.
    const asked = user === ADMIN_USER ? marksOf(verb === "create" ? node : request) : [];
    const isTheLabs = (mark: string) => (before.all.includes(mark) ? before.theLabs : asked).includes(mark);
    marksByNode.set(node.metadata.uid, { all, theLabs: all.filter(isTheLabs) });
    if (user === ADMIN_USER) continue;
    for (const mark of before.theLabs.filter((each) => !all.includes(each)))
      removed.push(`${user} removed someone else's ${mark} from ${node.metadata.name}`);
  }
  return removed;
}

function marksOf({ metadata = {}, spec = {}, status }: KubeObject): string[] {
  return [
    ...(spec.unschedulable ? ["cordon"] : []),
    ...(spec.taints ?? [])
      // The node lifecycle controller mirrors a cordon in this taint, a moment later.
      .filter(({ key }: KubeObject) => key !== "node.kubernetes.io/unschedulable")
      .map(({ key, effect }: KubeObject) => `taint ${key}:${effect}`),
    ...Object.entries(metadata.labels ?? {}).map(([key, value]) => `label ${key}=${value}`),
    ...(metadata.annotations?.[SHIELD] === "true" ? [`annotation ${SHIELD}`] : []),
    ...(status?.conditions ?? [])
      // Kubernetes' own controllers change the others.
      .filter(({ type }: KubeObject) => /^(Drain|Maintenance)/.test(type))
      .map(({ type, status, reason }: KubeObject) => `condition ${type}=${status} (${reason})`),
  ];
}
