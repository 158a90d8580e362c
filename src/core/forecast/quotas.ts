/** Whether a ResourceQuota could refuse an app's copy. The drain finds that out by trying, which a plan cannot. */

import type { PodView, QuotaView } from "../model/cluster.ts";

/** The pods that one app may have beyond its replicas, at once. */
export interface Extra {
  pod: PodView;
  count: number;
}

export interface QuotaBar {
  quota: string;
  /** Otherwise it has room for the copy only until other apps' copies take it. */
  isFull: boolean;
}

/** By the names that a quota has for them. */
function usageOf({ requests, limits }: PodView): Record<string, number> {
  const [cpu, memory] = [requests.cpuMillis / 1000, requests.memoryBytes];
  return {
    ...Object.fromEntries(Object.entries(requests.others ?? {}).map(([name, amount]) => [`requests.${name}`, amount])),
    ...{ pods: 1, "count/pods": 1, cpu, memory, "requests.cpu": cpu, "requests.memory": memory },
    ...{ "limits.cpu": (limits?.cpuMillis ?? 0) / 1000, "limits.memory": limits?.memoryBytes ?? 0 },
  };
}

/** For those of one namespace's apps that one of its quotas may refuse. */
export function quotaBars(extras: readonly Extra[], quotas: readonly QuotaView[]): Map<Extra, QuotaBar> {
  const bars = new Map<Extra, QuotaBar>();
  for (const { name, priorityClasses, left } of quotas) {
    const covered = extras
      .filter(({ pod }) => priorityClasses?.includes(pod.priorityClass ?? "") ?? true)
      .map((extra) => ({ extra, usage: usageOf(extra.pod) }));
    for (const [resource, room] of Object.entries(left)) {
      const wanted = covered.reduce((sum, { extra, usage }) => sum + extra.count * (usage[resource] ?? 0), 0);
      for (const { extra, usage } of covered) {
        const one = usage[resource] ?? 0;
        const wantedByOthers = wanted - extra.count * one;
        if (one > 0 && room < wantedByOthers + one && !bars.get(extra)?.isFull)
          bars.set(extra, { quota: name, isFull: room < one });
      }
    }
  }
  return bars;
}

export function quotaText({ quota, isFull }: QuotaBar): string {
  return `the quota ${quota} ${isFull ? "has" : "may have"} no room for a copy`;
}
