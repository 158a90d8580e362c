import type { KubeObject } from "../../lab/kube/api.ts";
import type { ContenderName } from "../contenders/contender.ts";
import type { Sample, Trial } from "../trial.ts";

export type Workload = {
  name: string;
  title: string;
  /** A run that has not finished by then is reported as taking more than this. */
  capSeconds: number;
  /** The figures that its table shows. */
  columns: string[];
  /** Everyone in `RACERS`, unless given. */
  contenders?: ContenderName[];
  /** Nodes that stand around it. */
  backgroundNodes?: number;
  /** A run leaves the large cluster unusable, so the next one gets a new lab. */
  spendsBackground?: boolean;
  /** It ignores `--etcd`. */
  usesLabEtcd?: boolean;
  run(trial: Trial): Promise<Sample>;
};

export const SAFETY = ["cutOff", "lowestAvailabilityPercent", "mostPodsPercent", "movesPerPod"];
export const CPU = ["cpuSeconds", "planeCpuSeconds", "storeCpuSeconds", "standInCpuSeconds", "cpuSharePercent"];

export const isClosed = ({ spec }: KubeObject) =>
  spec.unschedulable ||
  spec.taints?.some(({ key, effect }) => /lastcall.leaving$/.test(key) && effect === "NoSchedule");

export const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, index) => make(index));

export const count = (nodes: number) => nodes.toLocaleString("en");
