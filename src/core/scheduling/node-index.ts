/** Every pod is judged against the same list of nodes, so what is looked up in it is worked out once. */

import type { NodeView } from "../model/cluster.ts";

interface Index {
  byName?: Map<string, NodeView>;
  /** By a label's key, and then its value. */
  domains: Map<string, Map<string | undefined, NodeView[]>>;
  extended?: { added: readonly NodeView[]; all: readonly NodeView[] };
}

const indexes = new WeakMap<readonly NodeView[], Index>();

function indexOf(nodes: readonly NodeView[]): Index {
  const index = indexes.get(nodes) ?? { domains: new Map() };
  indexes.set(nodes, index);
  return index;
}

export function nodesByName(nodes: readonly NodeView[]): ReadonlyMap<string, NodeView> {
  const index = indexOf(nodes);
  index.byName ??= new Map(nodes.map((node) => [node.name, node]));
  return index.byName;
}

export function domainsOf(nodes: readonly NodeView[], key: string): ReadonlyMap<string | undefined, NodeView[]> {
  const { domains } = indexOf(nodes);
  const found = domains.get(key) ?? Map.groupBy(nodes, ({ labels }) => labels[key]);
  domains.set(key, found);
  return found;
}

/** With these in place of their namesakes. It is the same list for as long as they are the same. */
export function nodesWith(nodes: readonly NodeView[], added: readonly NodeView[]): readonly NodeView[] {
  const index = indexOf(nodes);
  const known = index.extended;
  if (known?.added.length === added.length && known.added.every((node, at) => node === added[at])) return known.all;
  const names = new Set(added.map(({ name }) => name));
  index.extended = { added, all: [...nodes.filter(({ name }) => !names.has(name)), ...added] };
  return index.extended.all;
}
