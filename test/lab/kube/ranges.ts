import type { Lab } from "../lab.ts";

export type Ranges = Record<string, [fewestReady: number, mostPods: number]>;

/** Follows the apps that the lab has made so far. A Terminating pod is neither Ready nor counted. */
export function watchRanges({ observer }: Lab): () => Ranges {
  const apps = [...observer.apps.values()];
  return () => Object.fromEntries(apps.map(({ name, lowestReady, mostPods }) => [name, [lowestReady, mostPods]]));
}
