import type { Informer } from "../../cache/informer.ts";
import type { Loop } from "../../cache/loop.ts";
import { blocker, type Finding } from "../../core/checks/findings.ts";
import type { Pool, Pools } from "../../core/growth/pools.ts";
import type { NodeView } from "../../core/model/cluster.ts";
import type { Cluster } from "../../core/model/ports.ts";

/** One cloud's pools and their cluster, opened and checked, ready to grow. */
export interface GrowTarget {
  pools: Pools;
  /** By the pools' own names, whatever was typed. */
  targets: ReadonlyMap<string, number>;
  current: readonly Pool[];
  findings: Finding[];
  nodes: Informer<NodeView>;
  cluster: Cluster;
  loop: Loop;
  pollIntervalMs(machines: number): number;
}

/** Seen from the wrong cluster, every machine looks as if it had failed to join. */
export function wrongCluster(where: string): Finding {
  const text = `no Node of this kubeconfig's cluster is in ${where}, so healthy machines could be taken for failed ones`;
  return blocker("wrong-cluster", text, "check --context and KUBECONFIG");
}
