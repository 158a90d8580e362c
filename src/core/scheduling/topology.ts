/** The rules that look beyond one node: required anti-affinity, and spread with `DoNotSchedule`. */

import type { NodeView, PodView } from "../model/cluster.ts";
import type { AntiAffinityTerm, SpreadConstraint } from "../model/scheduling.ts";
import { domainsOf } from "./node-index.ts";
import { matches, placementAllows, toleratesAll } from "./selectors.ts";

export interface Placed {
  pod: PodView;
  node: NodeView;
}

export interface Topology {
  nodes: readonly NodeView[];
  placed: readonly Placed[];
  /** The nodes that may have pods which the judged pod's selectors match, and `placed` lacks. */
  unknown: readonly NodeView[];
}

/** Whether a rule keeps the pod off a node. */
export type Bar = (node: NodeView) => boolean | "unknown";

const NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name";

/** Namespaces are not read, so the only label known of one is its name. */
function selects(term: AntiAffinityTerm, { namespace, labels }: PodView): boolean | "unknown" {
  const { selector, namespaces, namespaceSelector } = term;
  if (!matches(selector, labels)) return false;
  if (namespaces.includes(namespace)) return true;
  if (namespaceSelector === undefined) return false;
  if (namespaceSelector.some(({ key }) => key !== NAMESPACE_NAME_LABEL)) return "unknown";
  return matches(namespaceSelector, { [NAMESPACE_NAME_LABEL]: namespace });
}

/** Other pods' terms count only where those pods are known: no query finds a pod by what it repels. */
export function antiAffinityBar(pod: PodView, { placed, unknown }: Topology): Bar {
  /** By a label's key, and then its value. */
  const barred = new Map<string, Map<string | undefined, true | "unknown">>();
  const mark = ({ topologyKey }: AntiAffinityTerm, { labels }: NodeView, answer: boolean | "unknown"): void => {
    if (answer === false || labels[topologyKey] === undefined) return;
    const domains = barred.get(topologyKey) ?? new Map();
    barred.set(topologyKey, domains);
    if (domains.get(labels[topologyKey]) !== true) domains.set(labels[topologyKey], answer);
  };
  for (const { pod: other, node } of placed) {
    for (const term of pod.antiAffinity ?? []) mark(term, node, selects(term, other));
    for (const term of other.antiAffinity ?? []) mark(term, node, selects(term, pod));
  }
  for (const term of pod.antiAffinity ?? []) for (const node of unknown) mark(term, node, "unknown");
  const byKey = [...barred];
  return ({ labels }) => {
    const answers = byKey.map(([key, domains]) => domains.get(labels[key]));
    return answers.includes(true) || (answers.includes("unknown") && "unknown");
  };
}

function hasEveryKey({ spread = [] }: PodView, { labels }: NodeView): boolean {
  return spread.every(({ topologyKey }) => topologyKey in labels);
}

function skewBar(pod: PodView, constraint: SpreadConstraint, { nodes, placed, unknown }: Topology): Bar {
  const { topologyKey, selector, maxSkew, minDomains, honorsAffinity, honorsTaints } = constraint;
  if (selector.length === 0) return () => false;
  const isEligible = (node: NodeView): boolean =>
    hasEveryKey(pod, node) &&
    (!honorsAffinity || placementAllows(pod.placement, node)) &&
    (!honorsTaints || toleratesAll(pod.tolerations, node.taints));
  if (unknown.some(isEligible)) return () => "unknown";

  const counts = new Map<string | undefined, number>();
  for (const { pod: other, node } of placed) {
    if (other.stopping || other.uid === pod.uid || other.namespace !== pod.namespace) continue;
    const domain = node.labels[topologyKey];
    if (matches(selector, other.labels) && isEligible(node)) counts.set(domain, (counts.get(domain) ?? 0) + 1);
  }
  const hasEmptyDomain = domainsOf(nodes, topologyKey)
    .entries()
    .some(([domain, own]) => !counts.has(domain) && own.some(isEligible));
  const fewest = hasEmptyDomain || counts.size < minDomains ? 0 : Math.min(...counts.values());
  const itself = Number(matches(selector, pod.labels));
  return ({ labels }) => (counts.get(labels[topologyKey]) ?? 0) + itself - fewest > maxSkew;
}

export function spreadBar(pod: PodView, topology: Topology): Bar {
  const bars = (pod.spread ?? []).map((constraint) => skewBar(pod, constraint, topology));
  return (node) => {
    const answers = bars.map((bar) => bar(node));
    return !hasEveryKey(pod, node) || answers.includes(true) || (answers.includes("unknown") && "unknown");
  };
}
