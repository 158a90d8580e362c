import type { InstanceViewStatus, VirtualMachineScaleSetVM } from "@azure/arm-compute";
import type { PoolMachine } from "../core/growth/pools.ts";
import { plainText } from "../core/model/text.ts";

const BOOTSTRAP_EXTENSION = "vmsscse";
const AKS_PUBLISHER = "microsoft.aks";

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

function isFailed(resource: { provisioningState?: string } | undefined): boolean {
  return resource?.provisioningState?.toLowerCase() === "failed";
}

function told(what: string, status: InstanceViewStatus | undefined): string {
  const detail = status?.message ?? status?.code;
  return detail ? `${what}: ${plainText(detail, 300)}` : what;
}

function hasPowerState({ instanceView }: VirtualMachineScaleSetVM, state: RegExp): boolean {
  return !!instanceView?.statuses?.some(({ code = "" }) => /^PowerState\//i.test(code) && state.test(code));
}

function bootstrapFailureOf({ instanceView, resources = [] }: VirtualMachineScaleSetVM): string | undefined {
  const isBootstrap = ({ name }: { name?: string }): boolean => name?.toLowerCase() === BOOTSTRAP_EXTENSION;
  const status = failedStatus(instanceView?.extensions?.find(isBootstrap)?.statuses);
  const hasFailed = status !== undefined || isFailed(resources.find(isBootstrap));
  return hasFailed ? told("the vmssCSE extension failed", status) : undefined;
}

/** A machine is Failed after any update that fails, even while it runs. */
function troubleOf(vm: VirtualMachineScaleSetVM): Pick<PoolMachine, "failure" | "complaint"> {
  const provisioning = isFailed(vm) ? told("provisioning failed", failedStatus(vm.instanceView?.statuses)) : undefined;
  const extension = vm.resources?.some((each) => each.publisher?.toLowerCase() === AKS_PUBLISHER && isFailed(each));
  return {
    failure: bootstrapFailureOf(vm) ?? (hasPowerState(vm, /running|starting/i) ? undefined : provisioning),
    complaint: provisioning ?? (extension ? "the Microsoft.AKS extension is Failed" : undefined),
  };
}

/** A pool that scales down by deallocating keeps such machines on purpose. They count in the set's capacity. */
export function isParked(vm: VirtualMachineScaleSetVM): boolean {
  return troubleOf(vm).failure === undefined && hasPowerState(vm, /deallocat/i);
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
      ...troubleOf(vm),
    }));
}
