import type { V1Pod } from "@kubernetes/client-node";
import { HISTORY_LEASE_NAME } from "../core/history/history.ts";
import { LEASE_NAME } from "../core/leader/election.ts";
import type { Connection } from "./connection.ts";
import type { Wire } from "./wire.ts";

export interface Permission {
  group: string;
  resource: string;
  verbs: readonly string[];
  /** `own` is the controller's namespace. With none, the permission is cluster-wide. */
  namespace?: "own";
  onlyForSurge?: true;
}

/** All that the controller asks of Kubernetes. `doctor` checks for these, and a test holds the chart's roles to them. */
export const CONTROLLER_PERMISSIONS: readonly Permission[] = [
  { group: "", resource: "nodes", verbs: ["get", "list", "watch", "patch"] },
  { group: "", resource: "nodes/status", verbs: ["patch"] },
  { group: "", resource: "pods", verbs: ["list", "watch", "delete"] },
  { group: "", resource: "pods", verbs: ["get"], namespace: "own" },
  { group: "", resource: "pods", verbs: ["patch"], onlyForSurge: true },
  { group: "", resource: "pods/eviction", verbs: ["create"] },
  { group: "", resource: "services", verbs: ["list"] },
  { group: "", resource: "replicationcontrollers", verbs: ["get"] },
  { group: "", resource: "persistentvolumeclaims", verbs: ["get"] },
  { group: "", resource: "persistentvolumes", verbs: ["get", "list", "watch"] },
  { group: "", resource: "namespaces", verbs: ["get"] },
  { group: "", resource: "events", verbs: ["create"] },
  { group: "apps", resource: "daemonsets", verbs: ["list"] },
  { group: "apps", resource: "replicasets", verbs: ["get"] },
  { group: "apps", resource: "statefulsets", verbs: ["get"] },
  { group: "apps", resource: "deployments", verbs: ["get"] },
  { group: "argoproj.io", resource: "rollouts", verbs: ["get"] },
  { group: "batch", resource: "jobs", verbs: ["get"] },
  { group: "policy", resource: "poddisruptionbudgets", verbs: ["list", "watch"] },
  { group: "storage.k8s.io", resource: "volumeattachments", verbs: ["list", "watch"] },
  { group: "coordination.k8s.io", resource: "leases", verbs: ["get", "create", "update"], namespace: "own" },
];

/** The objects that a permission is limited to. RBAC cannot limit a create to a name. */
export function namesOf({ resource }: Permission, verb: string): (string | undefined)[] {
  return resource === "leases" && verb !== "create" ? [LEASE_NAME, HISTORY_LEASE_NAME] : [undefined];
}

export async function serviceAccountOf(
  connection: Connection,
  namespace: string,
  podName: string,
): Promise<string | undefined> {
  const path = `/api/v1/namespaces/${namespace}/pods/${encodeURIComponent(podName)}`;
  const name = (await connection.get<Wire<V1Pod>>({ action: "get pods", path }))?.spec?.serviceAccountName;
  return name && `system:serviceaccount:${namespace}:${name}`;
}

/** Those of the controller's permissions that `user` lacks; with no user, those that the caller lacks. */
export async function missingPermissions(
  connection: Connection,
  { user, ownNamespace, surges }: { user: string | undefined; ownNamespace: string; surges: boolean },
): Promise<string[]> {
  const kind = user === undefined ? "selfsubjectaccessreviews" : "subjectaccessreviews";
  const accountNamespace = /^system:serviceaccount:([^:]+):/.exec(user ?? "")?.[1];
  const groups = [
    "system:authenticated",
    ...(accountNamespace ? ["system:serviceaccounts", `system:serviceaccounts:${accountNamespace}`] : []),
  ];
  async function review(permission: Permission, verb: string, name: string | undefined): Promise<string[]> {
    const [resource, subresource] = permission.resource.split("/");
    const namespace = permission.namespace && ownNamespace;
    const resourceAttributes = { group: permission.group, resource, subresource, verb, namespace, name };
    const reply = await connection.call<{ status: { allowed: boolean } }>({
      action: `create ${kind}`,
      method: "POST",
      path: `/apis/authorization.k8s.io/v1/${kind}`,
      body: { spec: { resourceAttributes, ...(user !== undefined && { user, groups }) } },
    });
    return reply.ok && reply.body.status.allowed ? [] : [`${verb} ${permission.resource}${name ? `/${name}` : ""}`];
  }
  const reviews = CONTROLLER_PERMISSIONS.filter(({ onlyForSurge }) => surges || !onlyForSurge).flatMap((permission) =>
    permission.verbs.flatMap((verb) => namesOf(permission, verb).map((name) => review(permission, verb, name))),
  );
  return (await Promise.all(reviews)).flat();
}
