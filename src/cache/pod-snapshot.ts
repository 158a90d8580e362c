import type { PodView } from "../core/model/cluster.ts";
import type { PodQuery } from "../core/model/ports.ts";
import { matches } from "../core/scheduling/selectors.ts";

/** Answers every question about pods from one list of them all. */
export class PodSnapshot {
  readonly #all: readonly PodView[];
  /** By node, by namespace, and by namespace and label. */
  readonly #shelves = new Map<string, PodView[]>();

  constructor(all: readonly PodView[]) {
    this.#all = all;
    for (const pod of all) {
      const { nodeName = "", namespace, labels } = pod;
      const keys = Object.entries(labels).map(([key, value]) => `${namespace} ${key}=${value}`);
      for (const key of [`node/${nodeName}`, namespace, ...keys])
        this.#shelves.get(key)?.push(pod) ?? this.#shelves.set(key, [pod]);
    }
  }

  of(query: PodQuery): PodView[] {
    const shelf = (key: string): PodView[] => this.#shelves.get(key) ?? [];
    if (query.on === "node") return shelf(`node/${query.nodeName}`);
    if (query.on === "no-node") return shelf("node/").filter(({ phase }) => phase === "pending");
    const { selector = [] } = query;
    const isSelected = ({ labels }: PodView): boolean => matches(selector, labels);
    if (query.on === "any-node")
      return this.#all.filter((pod) => (!query.phase || pod.phase === "pending") && isSelected(pod));
    const narrower = selector.flatMap(({ key, operator, values = [] }) =>
      operator === "In" && values.length === 1 ? [shelf(`${query.namespace} ${key}=${values[0]}`)] : [],
    );
    const [narrowest = shelf(query.namespace)] = narrower.sort((a, b) => a.length - b.length);
    return narrowest.filter(isSelected);
  }
}
