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
export function vmShape(
  { instanceId, phase, createdAtMs, isDeallocated, blemish, ...vm }: Vm,
  withInstanceView: boolean,
) {
  const fault = phase === "Creating" ? undefined : vm.fault;
  const hasFailed = fault === "provisioning" || blemish === "failed-update";
  const settledState = hasFailed ? "Failed" : "Succeeded";
  const status = (isFailure: boolean, message: string) =>
    isFailure ? { code: "ProvisioningState/failed/0", message } : { code: "ProvisioningState/succeeded" };
  const instanceView = {
    statuses: [
      status(hasFailed, "OS provisioning timed out."),
      { code: `PowerState/${isDeallocated ? "deallocated" : fault === "provisioning" ? "stopped" : "running"}` },
    ],
    extensions: [
      {
        name: "vmssCSE",
        statuses: [status(fault === "bootstrap" || blemish === "bootstrap-failed", "exit status 50")],
      },
    ],
  };
  const soundState = phase !== "Created" ? phase : blemish === "extension-updating" ? "Updating" : "Succeeded";
  const extensionState = fault === "extension" || blemish === "extension-failed" ? "Failed" : soundState;
  return {
    instanceId,
    properties: {
      provisioningState: phase === "Created" ? settledState : phase,
      osProfile: { computerName: vm.nodeName },
      timeCreated: new Date(createdAtMs).toISOString(),
      ...(withInstanceView && { instanceView }),
    },
    resources: [
      {
        name: "AKSLinuxExtension",
        properties: { publisher: "Microsoft.AKS", provisioningState: extensionState },
      },
    ],
  };
}
