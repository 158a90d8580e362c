import type { V1Node } from "@kubernetes/client-node";
import type { NodeView } from "../core/model/cluster.ts";
import { LIFECYCLE_CONDITIONS } from "../core/model/cluster.ts";
import type { ConditionChange } from "../core/model/ports.ts";
import { isoTime } from "../core/model/time.ts";
import type { Wire } from "./wire.ts";
import { timeMsOf } from "./wire.ts";

/** EKS's node monitoring agent sets these to False. */
const AGENT_CONDITIONS = [
  "AcceleratedHardwareReady",
  "ContainerRuntimeReady",
  "KernelReady",
  "NetworkingReady",
  "StorageReady",
];

/** node-problem-detector's own configurations set these to True. */
const DETECTOR_CONDITIONS = [
  ...["ContainerRuntimeUnhealthy", "CorruptDockerOverlay2", "CperHardwareErrorFatal", "DiskBadBlock"],
  ...["FrequentContainerdRestart", "FrequentDockerRestart", "FrequentKubeletRestart", "FrequentUnregisterNetDevice"],
  ...["KernelDeadlock", "KubeProxyUnhealthy", "KubeletUnhealthy", "NTPProblem", "ReadonlyFilesystem", "XfsShutdown"],
];

export function failedConditionOf(status: Wire<V1Node>["status"]): NodeView["failedCondition"] {
  return (
    status?.conditions
      ?.filter(({ type, status }) =>
        (status === "False" ? AGENT_CONDITIONS : status === "True" ? DETECTOR_CONDITIONS : []).includes(type),
      )
      // Without a time, it could not be known to have lasted.
      .filter(({ lastTransitionTime }) => lastTransitionTime)
      .map(({ type, status, lastTransitionTime }) => ({
        text: `${type}=${status}`,
        sinceMs: timeMsOf(lastTransitionTime),
      }))
      .sort((a, b) => a.sinceMs - b.sinceMs)[0]
  );
}

export function lifecycleConditionsOf(status: Wire<V1Node>["status"]): NodeView["lifecycleConditions"] {
  const found = LIFECYCLE_CONDITIONS.flatMap((type) => {
    const condition = status?.conditions?.find((each) => each.type === type);
    return condition ? { type, status: condition.status, reason: condition.reason ?? "" } : [];
  });
  return found.length > 0 ? found : undefined;
}

/** One item of a strategic merge patch. */
export function conditionPatchOf({ type, to }: ConditionChange): object {
  if (to === null) return { type, $patch: "delete" };
  const { status, reason, message, atMs, isTransition } = to;
  const time = isoTime(atMs);
  return { type, status, reason, message, lastHeartbeatTime: time, ...(isTransition && { lastTransitionTime: time }) };
}
