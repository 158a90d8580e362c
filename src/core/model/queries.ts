/** How pure code learns of what is read on demand. It asks, gets what is known so far, and returns what it needed. */

import type { AttachmentView, VolumeView } from "./cluster.ts";
import type { Balancer, Launches, LaunchSpec, LaunchTarget, TemplateRef, TemplateVersions } from "./fleet.ts";
import type { ClusterReads, Collection } from "./ports.ts";
import type { Selector } from "./scheduling.ts";

/** `pending` until the read has succeeded, and `unavailable` once it has been given up. */
export type Looked<Value> = Value | "pending" | "unavailable";

export interface Sources extends ClusterReads {
  attachments(): Collection<AttachmentView>;
  volumes(): Collection<VolumeView>;
  /** As `deployment`, but read again every few seconds. */
  currentDeployment: ClusterReads["deployment"];
  /** Where the claim's volume can be mounted; empty means anywhere. */
  claimPlacement(namespace: string, name: string): Promise<Selector[]>;
  /** Those that hold a node of this cluster. */
  balancers(): Promise<Balancer[]>;
  /** The same balancers, with their targets as they are now. */
  balancerTargets(): Promise<Balancer[]>;
  /** `occasion` keeps an answer from before a refresh from being used for it. */
  templateVersions(template: TemplateRef, occasion: string): Promise<TemplateVersions>;
  instanceLaunches(groupName: string, occasion: string): Promise<Launches>;
  launchTarget(groupName: string, spec: LaunchSpec, occasion: string | undefined): Promise<LaunchTarget>;
}

export type SourceName = keyof Sources;

type AnswerOf<Name extends SourceName> =
  ReturnType<Sources[Name]> extends Collection<infer Item> ? readonly Item[] : Awaited<ReturnType<Sources[Name]>>;

export type Ask = <Name extends SourceName>(name: Name, ...args: Parameters<Sources[Name]>) => Looked<AnswerOf<Name>>;

export interface Query {
  key: string;
  name: SourceName;
  args: readonly unknown[];
}

export interface Need extends Query {
  /** A later step will want it. No decision depends on it yet, so its changes wake nobody. */
  isPrefetch: boolean;
}

/** Looking at these starts no read. */
export interface Answers {
  answerTo(query: Query): Looked<unknown>;
  givesUpAtMs(query: Query): number;
}

export interface Inquiry {
  ask: Ask;
  prefetch<Name extends SourceName>(name: Name, ...args: Parameters<Sources[Name]>): void;
  /** When the read that was last found `pending` will be given up. */
  givesUpAtMs(): number;
  needs(): Need[];
}

export function queryOf(name: SourceName, args: readonly unknown[]): Query {
  return { key: `${name} ${JSON.stringify(args)}`, name, args };
}

export function inquire(answers: Answers): Inquiry {
  const needs = new Map<string, Need>();
  let lastPending: Query | undefined;
  const ask = (name: SourceName, ...args: unknown[]): Looked<unknown> => {
    const query = queryOf(name, args);
    const answer = answers.answerTo(query);
    needs.set(query.key, { ...query, isPrefetch: false });
    if (answer === "pending") lastPending = query;
    return answer;
  };
  return {
    ask: ask as Ask,
    prefetch(name, ...args): void {
      const query = queryOf(name, args);
      if (!needs.has(query.key)) needs.set(query.key, { ...query, isPrefetch: true });
    },
    givesUpAtMs: () => (lastPending ? answers.givesUpAtMs(lastPending) : 0),
    needs: () => [...needs.values()],
  };
}
