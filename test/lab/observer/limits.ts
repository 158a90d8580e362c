import type { KubeObject } from "../kube/api.ts";

export type Limit = {
  /** How many replicas stay available. */
  fewest: number;
  /** The same where no copy can be had, and one replica has to go first. */
  fewestWithoutCopy: number;
};

/** What a workload's own rolling update keeps. `spec` is missing for a kind that the observer cannot read. */
export function limitOf(kind: string, spec: KubeObject | undefined, replicas: number): Limit {
  const allBut = (count: number) => Math.max(0, replicas - Math.max(1, count));
  const plain = (fewest: number) => ({ fewest, fewestWithoutCopy: fewest });
  if (kind === "StatefulSet" && spec) return plain(allBut(1));
  if (kind !== "Deployment" || spec?.strategy.type !== "RollingUpdate") return plain(allBut(Math.floor(replicas / 4)));

  const { maxUnavailable } = spec.strategy.rollingUpdate;
  const amount = Number.parseInt(maxUnavailable, 10);
  const fewestWithoutCopy = allBut(typeof maxUnavailable === "string" ? Math.floor((amount * replicas) / 100) : amount);
  return { fewest: replicas === 1 || amount === 0 ? replicas : fewestWithoutCopy, fewestWithoutCopy };
}

export function selects(selector: KubeObject | undefined, labels: Record<string, string>): boolean {
  if (!selector) return false;
  const holds = ({ key, operator, values = [] }: KubeObject) =>
    (operator.endsWith("In") ? values.includes(labels[key]) : key in labels) !== operator.includes("Not");
  return (
    Object.entries(selector.matchLabels ?? {}).every(([key, value]) => labels[key] === value) &&
    (selector.matchExpressions ?? []).every(holds)
  );
}
