import type { AgentPool } from "@azure/arm-containerservice";

/** For the pools that have to be added. An existing pool keeps its own settings. */
export interface PoolTemplate {
  vmSize: string | undefined;
  kubernetesVersion: string | undefined;
  maxPods: number | undefined;
  ephemeralDisks: boolean;
  tags: Record<string, string> | undefined;
  nodeSubnetId: string | undefined;
  podSubnetId: string | undefined;
  autoscale: { min: number; max: number } | undefined;
}

export function newPool(template: PoolTemplate, count: number): AgentPool {
  const { vmSize, kubernetesVersion, maxPods, ephemeralDisks, tags, nodeSubnetId, podSubnetId, autoscale } = template;
  const settings = {
    vmSize,
    maxPods,
    tags,
    orchestratorVersion: kubernetesVersion,
    vnetSubnetID: nodeSubnetId,
    podSubnetID: podSubnetId,
  };
  return {
    ...Object.fromEntries(Object.entries(settings).filter(([, value]) => value !== undefined)),
    ...{ mode: "User", osType: "Linux", typePropertiesType: "VirtualMachineScaleSets", count },
    ...(ephemeralDisks && { osDiskType: "Ephemeral" }),
    ...(autoscale && {
      enableAutoScaling: true,
      minCount: autoscale.min,
      maxCount: autoscale.max,
      count: Math.min(Math.max(count, autoscale.min), autoscale.max),
    }),
  };
}
