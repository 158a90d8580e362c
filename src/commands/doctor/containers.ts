import type { PodContainers } from "../../core/checks/containers.ts";
import type { Finding } from "../../core/checks/findings.ts";
import type { PodView } from "../../core/model/cluster.ts";
import { messageOf } from "../../core/model/errors.ts";
import type { Connection } from "../../kube/connection.ts";
import { readContainers } from "../../kube/containers.ts";
import type { CheckResult } from "./result.ts";

interface ContainerCheck {
  selects(pod: PodView): boolean;
  judge(pod: PodContainers): Finding[];
  whenFine: string;
  whenAbsent: string;
}

/** One pod stands for its replicas. A failure to read is no blocker, since these checks can only warn. */
export async function checkContainers(
  pods: Promise<readonly PodView[]>,
  connection: Connection,
  { selects, judge, whenFine, whenAbsent }: ContainerCheck,
): Promise<CheckResult> {
  try {
    const selected = (await pods).filter((pod) => pod.phase !== "finished" && selects(pod));
    const byOwner = new Map(selected.map((pod) => [(pod.owner ?? pod).uid, pod]));
    const read = await Promise.all([...byOwner.values()].map((pod) => readContainers(connection, pod)));
    return {
      summary: read.length > 0 ? whenFine : whenAbsent,
      findings: read.flatMap((pod) => (pod ? judge(pod) : [])),
    };
  } catch (error) {
    return { summary: `not checked: ${messageOf(error)}`, findings: [] };
  }
}
