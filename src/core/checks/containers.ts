/** What `doctor` makes of the containers of the controller and of cluster-autoscaler. */
import type { PodView } from "../model/cluster.ts";
import { type Finding, warning } from "./findings.ts";

export interface PodContainers {
  /** With its namespace. */
  pod: string;
  containers: readonly { name: string; image: string; memoryLimitBytes: number | undefined }[];
}

const NAME_LABEL = "app.kubernetes.io/name";
const MIB = 2 ** 20;
/** The chart warns below the same figure. */
const LEAST_MEMORY_MIB = 256;
const AUTOSCALER_IMAGE = /(?:^|\/)cluster-autoscaler(?:-(?:amd|arm)64)?:v?1\.(\d+)\./;
/** The first to leave taints with the `status-taint.` prefix out of its picture of an ASG's next node. */
const LEAST_AUTOSCALER_MINOR = 29;

export function isController({ name, labels }: PodView, leaderName: string | undefined): boolean {
  return labels[NAME_LABEL] === "lastcall" || name === leaderName;
}

export function mayBeAutoscaler({ name, labels }: PodView): boolean {
  return `${name} ${labels[NAME_LABEL]} ${labels.app}`.includes("cluster-autoscaler");
}

export function memoryFindings({ pod, containers }: PodContainers): Finding[] {
  const limitBytes = (containers.find(({ name }) => name === "lastcall") ?? containers[0])?.memoryLimitBytes;
  if (limitBytes === undefined || limitBytes >= LEAST_MEMORY_MIB * MIB) return [];
  return [
    warning(
      "low-memory",
      `pod ${pod} has a memory limit of ${Math.floor(limitBytes / MIB)}Mi, so it may be killed just when many nodes leave`,
      `raise the chart value resources.limits.memory to ${LEAST_MEMORY_MIB}Mi or more, or remove it`,
    ),
  ];
}

/** By the image's tag. One that names no version gives no finding. */
export function autoscalerFindings({ pod, containers }: PodContainers): Finding[] {
  return containers.flatMap(({ image }) => {
    const minor = Number(AUTOSCALER_IMAGE.exec(image)?.[1] ?? Infinity);
    if (minor >= LEAST_AUTOSCALER_MINOR) return [];
    return warning(
      "old-autoscaler",
      `pod ${pod} runs cluster-autoscaler 1.${minor}, which expects an ASG's next node to have lastcall's outdated taint too, and may not scale that ASG up during a rollout`,
      `upgrade it to 1.${LEAST_AUTOSCALER_MINOR} or later, or until then add capacity by hand before a rollout`,
    );
  });
}
