import { onTestFinished } from "vitest";
import { AksPools } from "../../src/azure/aks-pools.ts";
import { growPools } from "../../src/commands/growth/grower.ts";
import { VirtualClock } from "../lab/aws/clock.ts";
import { AKS_NAME, Aks, type Fault, RESOURCE_GROUP, SUBSCRIPTION, type Vm } from "../lab/azure/model.ts";
import { ResourceManager } from "../lab/azure/server.ts";
import { HOUR, MINUTE, SECOND } from "./world/clock.ts";

const DEFAULT_PACE = { step: 100, intervalMs: 5 * MINUTE, maxJoining: 300, joinTimeoutMs: 10 * MINUTE };
const WORKLOAD = { phase: "running", mirror: false, owner: undefined, annotations: {} };

/** The real loop, adapter and SDK against the Resource Manager simulator. Time passes only while the loop rests. */
export async function aksWorld() {
  const clock = new VirtualClock();
  const aks = Object.assign(new Aks(clock), { createMs: 3 * MINUTE, deleteMs: MINUTE });
  const arm = await ResourceManager.start(aks);
  onTestFinished(() => arm.close());
  const nodes = new Map();
  /** The names of the nodes that run a workload. */
  const occupied = new Set<string>();
  aks.on("booted", ({ nodeName: name, providerId, fault }) =>
    nodes.set(name, {
      ...{ name, providerId, taints: [], ready: fault !== "never-ready" },
      ...{ labels: {}, annotations: {}, allocatable: {} },
      ...{ createdAtMs: clock.now(), readyChangedAtMs: clock.now() },
    }),
  );
  aks.on("deleted", ({ nodeName }) => nodes.delete(nodeName));
  aks.addPool("system", 10, { mode: "System" });

  /** `stopsWhen` is asked at each rest, and plays Ctrl-C. */
  async function grow(
    sizes: Record<string, number>,
    { pace = {}, template = {}, watches = false, stopsWhen = () => false, reload = () => {} } = {},
  ) {
    const startMs = clock.now();
    const stop = new AbortController();
    const actions = [];
    const restingClock = {
      now: () => clock.now(),
      after(delayMs: number, task: () => void) {
        const rest = setImmediate(() => {
          if (stopsWhen() || clock.now() > startMs + 12 * HOUR) return stop.abort();
          clock.advance(delayMs);
          task();
        });
        return () => clearImmediate(rest);
      },
    };
    const pools = new AksPools({
      ...{ subscriptionId: SUBSCRIPTION, resourceGroup: RESOURCE_GROUP, clusterName: AKS_NAME },
      endpoint: new URL(arm.url),
      poolNames: Object.keys(sizes),
      template: { vmSize: "Standard_D4ds_v5", ...template },
    });
    const growth = await growPools(
      {
        ...{ pools, watches, goal: { ...DEFAULT_PACE, ...pace, targets: new Map(Object.entries(sizes)) } },
        nodes: { items: nodes, reachableSinceMs: startMs, reload: async () => reload() },
        cluster: {
          pods: ({ nodeName }) => ({ list: async () => ({ items: occupied.has(nodeName) ? [WORKLOAD] : [] }) }),
        },
        pollIntervalMs: () => 30 * SECOND,
        onAction: (action) => actions.push({ ...action, minute: (clock.now() - startMs) / MINUTE }),
        onPlan() {},
        onRetry() {},
      },
      { clock: restingClock, signal: stop.signal },
    );
    return { ...growth, actions, minutes: (clock.now() - startMs) / MINUTE };
  }

  /** A machine that Azure says has failed, and that never registered a Node. */
  function spoil(vm: Vm, fault: Fault) {
    vm.fault = fault;
    nodes.delete(vm.nodeName);
  }

  const soundIn = (pool: string) => aks.vmsOf(pool).filter((vm) => !vm.fault && nodes.get(vm.nodeName)?.ready).length;
  return { clock, aks, arm, nodes, occupied, grow, spoil, soundIn };
}
