import type { InstanceViewStatus, VirtualMachineScaleSetVM } from "@azure/arm-compute";
import type { PoolMachine } from "../core/growth/pools.ts";
import { plainText } from "../core/text.ts";

const BOOTSTRAP_EXTENSION = "vmsscse";
const AKS_PUBLISHER = "microsoft.aks";
const SOUND_EXTENSION_STATES = ["succeeded", "creating", "deleting"];

/** Azure does not keep letter case the same between a provider id and its own replies. */
export function machineId(resourceGroup: string, setName: string, instanceId: string): string {
  return `${resourceGroup}/${setName}/${instanceId}`.toLowerCase();
}

export function machineIdOfProvider(providerId = ""): string | undefined {
  const [, group, set, id] =
    /^azure:.*\/resourceGroups\/([^/]+)\/.*\/virtualMachineScaleSets\/([^/]+)\/virtualMachines\/([^/]+)$/i.exec(
      providerId,
    ) ?? [];
  return group && set && id ? machineId(group, set, id) : undefined;
}

function failedStatus(statuses: readonly InstanceViewStatus[] = []): InstanceViewStatus | undefined {
  return statuses.find(({ code }) => code?.toLowerCase().startsWith("provisioningstate/failed"));
}

function told(what: string, status: InstanceViewStatus | undefined): string {
  const detail = status?.message ?? status?.code;
  return detail ? `${what}: ${plainText(detail, 300)}` : what;
}

function failureOf({ provisioningState, instanceView, resources = [] }: VirtualMachineScaleSetVM): string | undefined {
  const bootstrapStatus = failedStatus(
    instanceView?.extensions?.find(({ name }) => name?.toLowerCase() === BOOTSTRAP_EXTENSION)?.statuses,
  );
  const bootstrap = resources.find(({ name }) => name?.toLowerCase() === BOOTSTRAP_EXTENSION);
  if (bootstrapStatus || bootstrap?.provisioningState?.toLowerCase() === "failed")
    return told("the vmssCSE extension failed", bootstrapStatus);
  if (provisioningState?.toLowerCase() === "failed")
    return told("provisioning failed", failedStatus(instanceView?.statuses));
  const unsound = resources.find(
    ({ publisher, provisioningState: state }) =>
      publisher?.toLowerCase() === AKS_PUBLISHER && state && !SOUND_EXTENSION_STATES.includes(state.toLowerCase()),
  );
  return unsound && `the Microsoft.AKS extension is ${plainText(unsound.provisioningState ?? "")}`;
}

/** A pool that scales down by deallocating keeps such machines on purpose. They count in the set's capacity. */
export function isParked(vm: VirtualMachineScaleSetVM): boolean {
  return (
    failureOf(vm) === undefined &&
    !!vm.instanceView?.statuses?.some(({ code }) => /^PowerState\/deallocat/i.test(code ?? ""))
  );
}

export function machinesOf(
  resourceGroup: string,
  setName: string,
  vms: readonly VirtualMachineScaleSetVM[],
): PoolMachine[] {
  return vms
    .filter((vm) => vm.provisioningState?.toLowerCase() !== "deleting" && !isParked(vm))
    .map((vm) => ({
      id: machineId(resourceGroup, setName, vm.instanceId ?? ""),
      createdAtMs: vm.timeCreated?.getTime(),
      failure: failureOf(vm),
    }));
}
