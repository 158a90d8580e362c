/** Tells from a pod's spec whether the other pods on its node depend on it. */
import type { V1Pod } from "@kubernetes/client-node";
import type { PodView } from "../core/model/cluster.ts";
import type { Wire } from "./wire.ts";

const POD_LOGS = /^\/var\/log\/(pods|containers)\/?$/;
/** kube-proxy mounts this too. A folder of its own under /var/log, as a network plugin has, says nothing. */
const ALL_LOGS = /^\/var\/log\/?$/;

export function agentOf({ spec }: Wire<V1Pod>): PodView["agent"] {
  const { containers = [], volumes = [], hostNetwork } = spec ?? {};
  const contexts = containers.map(({ securityContext }) => securityContext);
  const isPrivileged = contexts.some((context) => context?.privileged);
  const routes = isPrivileged || contexts.some((context) => context?.capabilities?.add?.includes("NET_ADMIN"));
  const mounts = containers.some(({ volumeMounts }) =>
    volumeMounts?.some(({ mountPropagation }) => mountPropagation === "Bidirectional"),
  );
  const hasHostPath = (path: RegExp): boolean => volumes.some(({ hostPath }) => hostPath && path.test(hostPath.path));
  if (mounts || (hostNetwork && routes && !hasHostPath(POD_LOGS))) return "node";
  if (hasHostPath(POD_LOGS) || hasHostPath(ALL_LOGS)) return "logs";
  // A pod with a claim uses storage, and a storage engine may be waiting for it to go.
  const hasClaim = volumes.some(({ persistentVolumeClaim, ephemeral }) => persistentVolumeClaim ?? ephemeral);
  return isPrivileged && !hasClaim && volumes.some(({ hostPath }) => hostPath) ? "node" : undefined;
}
