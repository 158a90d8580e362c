import type { V1Pod } from "@kubernetes/client-node";
import { isTargetGate } from "../core/drain/apps/target-gates.ts";
import type { PodGates } from "../core/model/cluster.ts";
import { plainText } from "../core/model/text.ts";
import type { Wire } from "./wire.ts";

export function gatesOf({ spec, status }: Wire<V1Pod>): PodGates {
  const conditions = status?.conditions ?? [];
  const isMet = (wanted: string): boolean => conditions.some((each) => each.type === wanted && each.status === "True");
  const types = spec?.readinessGates?.map(({ conditionType }) => conditionType) ?? [];
  const type = isMet("ContainersReady") ? types.find((each) => !isMet(each)) : undefined;
  const { reason, message } = conditions.find((each) => each.type === type) ?? {};
  const schedulingGate = spec?.schedulingGates?.[0]?.name;
  return {
    ...(types.some(isTargetGate) && { hasTargetGate: true }),
    ...(type && {
      unmetGate: { type, reason: reason && plainText(reason, 100), message: message && plainText(message, 300) },
    }),
    ...(schedulingGate && { schedulingGate }),
  };
}
