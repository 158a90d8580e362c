import { readLaunchTarget } from "../../cache/launch-target.ts";
import type { SourcePolicy } from "../../cache/lazy-cache.ts";
import { LazyCache } from "../../cache/lazy-cache.ts";
import { reportFailure } from "../../cache/loop.ts";
import type { Nodes } from "../../cache/nodes.ts";
import { SiblingLists } from "../../cache/sibling-lists.ts";
import { clusterSources } from "../../cache/sources.ts";
import { TARGETS_FRESH_FOR_MS } from "../../core/drain/memberships.ts";
import { recordOf } from "../../core/drain/record.ts";
import type { Balancer } from "../../core/model/fleet.ts";
import type { SourceName, Sources } from "../../core/model/queries.ts";
import { queryOf } from "../../core/model/queries.ts";
import { MINUTE_MS, SECOND_MS } from "../../core/model/time.ts";
import { timingMs } from "../../core/model/timings.ts";
import type { Context } from "../context.ts";
import type { Traffic } from "../drain/traffic.ts";

const LONGEST_CACHE_LAG_MS = MINUTE_MS;
const AWS_PATIENCE_MS = 30 * SECOND_MS;

/** Everything that the leader reads on demand, and how long each answer is good for. */
export function leaderCache(nodes: Nodes, traffic: Traffic, context: Context): LazyCache {
  const { cluster, fleet, policy, clock } = context;
  const startedAtMs = clock.now();
  // The API server's cache may still show as Ready a pod that the last leader evicted.
  const mayMissEvictions = (): boolean =>
    clock.now() < startedAtMs + LONGEST_CACHE_LAG_MS &&
    nodes.all().some((node) => (recordOf(node)?.drainStartedAt ?? Infinity) < startedAtMs);
  const siblings = new SiblingLists(cluster, () => (mayMissEvictions() ? "consistent" : "cached"), context);
  const sources: Sources = {
    ...clusterSources(cluster),
    pods: (query) => (query.on === "labels" ? siblings.of(query.namespace, query.selector) : cluster.pods(query)),
    templateVersions: (template) => fleet.templateVersions(template),
    instanceLaunches: (groupName) => fleet.instanceLaunches(groupName),
    launchTarget: (groupName, spec) => readLaunchTarget(groupName, spec, fleet),
    // One query for all of them: read one by one, the first of many would go stale before the last had arrived.
    balancerTargets: () => traffic.reread(),
    async balancers(): Promise<Balancer[]> {
      const balancers = await traffic.scan();
      cache.seed(queryOf("balancerTargets", []), balancers);
      return balancers;
    },
  };
  const kubernetes: SourcePolicy = {
    freshForMs: 15 * SECOND_MS,
    whenStale: "reread",
    patienceMs: timingMs("lookup", policy),
  };
  const aws: SourcePolicy = { freshForMs: MINUTE_MS, whenStale: "drop", patienceMs: AWS_PATIENCE_MS };
  const onGiveUp = (error: unknown): void => traffic.warnOnce(error);
  const exceptions: Partial<Record<SourceName, SourcePolicy>> = {
    // A pod that is stuck on the outdated taint cannot wait for this.
    claimPlacement: { ...kubernetes, freshForMs: 10 * MINUTE_MS, patienceMs: 5 * SECOND_MS },
    currentDeployment: { ...kubernetes, freshForMs: 3 * SECOND_MS },
    templateVersions: aws,
    instanceLaunches: { ...aws, onGiveUp: (error) => reportFailure(context, error, 1) },
    launchTarget: aws,
    balancers: { ...aws, onGiveUp },
    balancerTargets: { ...aws, freshForMs: TARGETS_FRESH_FOR_MS, onGiveUp },
  };
  const cache: LazyCache = new LazyCache(sources, (name) => exceptions[name] ?? kubernetes, context);
  return cache;
}
