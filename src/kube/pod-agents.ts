/** Tells from a pod's spec whether the other pods on its node depend on it. */
import type { V1Pod } from "@kubernetes/client-node";
import type { PodView } from "../core/model/cluster.ts";
import type { Wire } from "./wire.ts";

/** A folder of its own under /var/log, as a network plugin has, is not among them. */
const POD_LOGS = /^\/var\/log(\/(pods|containers))?\/?$/;

export function agentOf({ spec }: Wire<V1Pod>): PodView["agent"] {
  const { containers = [], volumes = [], hostNetwork } = spec ?? {};
  const contexts = containers.map(({ securityContext }) => securityContext);
  const isPrivileged = contexts.some((context) => context?.privileged);
  const routes = isPrivileged || contexts.some((context) => context?.capabilities?.add?.includes("NET_ADMIN"));
  const mounts = containers.some(({ volumeMounts }) =>
    volumeMounts?.some(({ mountPropagation }) => mountPropagation === "Bidirectional"),
  );
  if ((hostNetwork && routes) || mounts) return "node";
  if (volumes.some(({ hostPath }) => hostPath && POD_LOGS.test(hostPath.path))) return "logs";
  // A pod with a claim uses storage, and a storage engine may be waiting for it to go.
  const hasClaim = volumes.some(({ persistentVolumeClaim, ephemeral }) => persistentVolumeClaim ?? ephemeral);
  return isPrivileged && !hasClaim && volumes.some(({ hostPath }) => hostPath) ? "node" : undefined;
}
