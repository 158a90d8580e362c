import type { V1Pod } from "@kubernetes/client-node";
import type { PodContainers } from "../core/checks/containers.ts";
import type { PodView } from "../core/model/cluster.ts";
import type { Connection } from "./connection.ts";
import { resourcesOf, type Wire } from "./wire.ts";

export function containersOf({ metadata, spec }: Wire<V1Pod>): PodContainers {
  return {
    pod: `${metadata?.namespace}/${metadata?.name}`,
    containers: (spec?.containers ?? []).map(({ name, image = "", resources }) => ({
      name,
      image,
      memoryLimitBytes: resourcesOf(resources?.limits).memoryBytes || undefined,
    })),
  };
}

/** What a `PodView` leaves out, because only `doctor` needs it. Undefined if the pod is gone. */
export async function readContainers(connection: Connection, pod: PodView): Promise<PodContainers | undefined> {
  const path = `/api/v1/namespaces/${pod.namespace}/pods/${pod.name}`;
  const raw = await connection.get<Wire<V1Pod>>({ action: "get pods", path });
  return raw && containersOf(raw);
}
