import { realClock } from "../aws/clock.ts";
import { ignoreMissing, nodePath } from "../kube/api.ts";
import type { Lab } from "../lab.ts";
import type { Env } from "../support/child.ts";
import { until } from "../support/until.ts";
import { AKS_NAME, Aks, RESOURCE_GROUP, SUBSCRIPTION, type Vm } from "./model.ts";
import { ResourceManager } from "./server.ts";

export const GUARDED: Env = { NODE_OPTIONS: `--import=${new URL("guard.ts", import.meta.url).href}` };
export const AKS_ADDRESS = ["--aks", AKS_NAME, "--resource-group", RESOURCE_GROUP, "--subscription", SUBSCRIPTION];

function nodeFor({ nodeName, providerId, fault }: Vm) {
  const resources = { cpu: "4", memory: "16Gi", pods: "12" };
  const status = fault === "never-ready" ? "False" : "True";
  return {
    apiVersion: "v1",
    kind: "Node",
    metadata: { name: nodeName },
    spec: { providerID: providerId },
    status: {
      capacity: resources,
      allocatable: resources,
      conditions: [{ type: "Ready", status, lastTransitionTime: new Date().toISOString() }],
    },
  };
}

/** An AKS cluster with one system node, whose machines join the lab's control plane. */
export async function openAksLab(lab: Lab) {
  const aks = new Aks(realClock);
  const arm = await ResourceManager.start(aks);
  const { api } = lab.cluster;
  let joins: Promise<unknown> = Promise.resolve();
  const inTurn = (change: () => Promise<unknown>) => {
    joins = joins.then(change);
  };
  aks.on("booted", (vm) => inTurn(() => api.create(nodeFor(vm))));
  aks.on("deleted", (vm) => inTurn(() => api.delete(nodePath(vm.nodeName)).catch(ignoreMissing)));

  async function addPool(...args: Parameters<Aks["addPool"]>) {
    const vms = aks.addPool(...args);
    await until(() => vms.every(({ nodeName }) => lab.cluster.nodes.named(nodeName)));
    return vms;
  }

  await addPool("system", 1, { mode: "System" });
  return {
    ...{ aks, arm, addPool },
    /** Runs `lastcall grow` against this simulator, and unable to sign in anywhere. */
    grow: (args: string[], env: Env = {}) =>
      lab.lastcall(["grow", "--azure-endpoint", arm.url, ...args], { ...env, ...GUARDED }),
    async close() {
      aks.removeAllListeners();
      await Promise.all([arm.close(), joins]);
    },
  };
}
