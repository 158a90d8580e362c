import PQueue from "p-queue";
import type { Versioned } from "../core/model/cluster.ts";
import type { Cluster, Collection } from "../core/model/ports.ts";
import type { Answers, Inquiry, Query, Sources } from "../core/model/queries.ts";
import { inquire } from "../core/model/queries.ts";
import type { Selector } from "../core/model/scheduling.ts";
export type ClusterSources = Omit<
  Sources,
  "balancers" | "balancerTargets" | "templateVersions" | "instanceLaunches" | "launchTarget"
>;

export function clusterSources(cluster: Cluster): ClusterSources {
  return {
    ...cluster,
    attachments: () => cluster.attachments,
    volumes: () => cluster.volumes,
    currentDeployment: cluster.deployment,
    async claimPlacement(namespace: string, name: string): Promise<Selector[]> {
      const volumeName = (await cluster.claim(namespace, name))?.volumeName;
      return volumeName === undefined ? [] : cluster.volumePlacement(volumeName);
    },
  };
}

export function openSource(sources: Partial<Sources>, { name, args }: Query): Promise<unknown> | Collection<Versioned> {
  const source = sources[name] as (...args: readonly unknown[]) => Promise<unknown> | Collection<Versioned>;
  return source(...args);
}

/** Those that wait their turn find most answers read, so they run once, and hold no memory meanwhile. */
const MOST_DECISIONS_AT_ONCE = 32;

export type Decider = <Result>(decide: (inquiry: Inquiry) => Result) => Promise<Result>;

/**
 * For a command, which decides once and has no use for a watch: runs a pure function until it has been given all that
 * it asks for, and returns its last result. A read that fails fails the whole, unless `onError` takes the failure.
 * Each thing is read once, however many functions ask for it.
 */
export function deciderOver(cluster: Cluster, onError?: (error: unknown) => void): Decider {
  const sources = clusterSources(cluster);
  const known = new Map<string, unknown>();
  const reads = new Map<string, Promise<void>>();
  const answers: Answers = {
    answerTo: ({ key }) => (known.has(key) ? known.get(key) : "pending"),
    givesUpAtMs: () => Infinity,
  };
  async function read(query: Query): Promise<void> {
    try {
      const source = openSource(sources, query);
      known.set(query.key, source instanceof Promise ? await source : (await source.list("cached")).items);
    } catch (error) {
      if (onError === undefined) throw error;
      onError(error);
      known.set(query.key, "unavailable");
    }
  }
  async function decideFully<Result>(decide: (inquiry: Inquiry) => Result): Promise<Result> {
    for (;;) {
      const inquiry = inquire(answers);
      const result = decide(inquiry);
      const missing = inquiry.needs().filter(({ key, isPrefetch }) => !isPrefetch && !known.has(key));
      if (missing.length === 0) return result;
      for (const query of missing) if (!reads.has(query.key)) reads.set(query.key, read(query));
      await Promise.all(missing.map(({ key }) => reads.get(key)));
    }
  }
  const queue = new PQueue({ concurrency: MOST_DECISIONS_AT_ONCE });
  return (decide) => queue.add(() => decideFully(decide));
}

export function withAnswers<Result>(
  cluster: Cluster,
  decide: (inquiry: Inquiry) => Result,
  onError?: (error: unknown) => void,
): Promise<Result> {
  return deciderOver(cluster, onError)(decide);
}
