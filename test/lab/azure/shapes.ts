import { type AgentPool, AKS_NAME, type Aks, NODE_RESOURCE_GROUP, type Vm } from "./model.ts";

export const clusterShape = ({ state, power }: Aks) => ({
  name: AKS_NAME,
  location: "eastus",
  properties: { provisioningState: state, powerState: { code: power }, nodeResourceGroup: NODE_RESOURCE_GROUP },
});

export const eTagOf = ({ version }: AgentPool) => `version-${version}`;

export const poolShape = (pool: AgentPool) => ({
  name: pool.name,
  properties: { type: "VirtualMachineScaleSets", ...pool.settings, provisioningState: pool.state, eTag: eTagOf(pool) },
});

export const setShape = ({ name, settings, set }: AgentPool) => ({
  name: set.name,
  location: "eastus",
  tags: { "aks-managed-poolName": name },
  sku: { name: settings.vmSize, tier: "Standard", capacity: set.vms.size },
  properties: { provisioningState: set.state },
});

/** Each fault shows in one place only, so that every check for one has to work by itself. */
export function vmShape({ instanceId, phase, createdAtMs, isDeallocated, ...vm }: Vm, withInstanceView: boolean) {
  const fault = phase === "Creating" ? undefined : vm.fault;
  const settledState = fault === "provisioning" ? "Failed" : "Succeeded";
  const status = (hasFailed: boolean, message: string) =>
    hasFailed ? { code: "ProvisioningState/failed/0", message } : { code: "ProvisioningState/succeeded" };
  const instanceView = {
    statuses: [
      status(fault === "provisioning", "OS provisioning timed out."),
      { code: `PowerState/${isDeallocated ? "deallocated" : "running"}` },
    ],
    extensions: [{ name: "vmssCSE", statuses: [status(fault === "bootstrap", "exit status 50")] }],
  };
  const soundState = phase === "Created" ? "Succeeded" : phase;
  return {
    instanceId,
    properties: {
      provisioningState: phase === "Created" ? settledState : phase,
      timeCreated: new Date(createdAtMs).toISOString(),
      ...(withInstanceView && { instanceView }),
    },
    resources: [
      {
        name: "AKSLinuxExtension",
        properties: { publisher: "Microsoft.AKS", provisioningState: fault === "extension" ? "Failed" : soundState },
      },
    ],
  };
}
