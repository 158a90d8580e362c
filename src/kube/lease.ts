import type { V1Lease } from "@kubernetes/client-node";
import { withUnreadableSetAside } from "../core/controls/unreadable.ts";
import { LEASE_NAME } from "../core/leader/election.ts";
import { failureOf } from "../core/model/errors.ts";
import { INSTALLATION_ANNOTATION, type Installation, installationFormat } from "../core/model/installation.ts";
import type { Cluster, LeaseView } from "../core/model/ports.ts";
import { SECOND_MS } from "../core/model/time.ts";
import { listAll } from "./collection.ts";
import type { Connection } from "./connection.ts";
import { identityOf, timeMsOf, type Wire } from "./wire.ts";

/** A leader has ten seconds to renew, and must get more than one try. */
const QUICK = { immediate: true, timeoutMs: 4 * SECOND_MS };

export function slimLease({ metadata, spec }: Wire<V1Lease>): LeaseView {
  return withUnreadableSetAside({
    version: identityOf(metadata).version,
    holder: spec?.holderIdentity || undefined,
    renewedAtMs: timeMsOf(spec?.renewTime),
    durationMs: (spec?.leaseDurationSeconds ?? 0) * SECOND_MS,
    annotations: metadata?.annotations ?? {},
  });
}

/** RBAC grants each Lease by name, so a call that succeeds on one must not clear a denial on the other. */
function actionOn(name: string, verb: string): string {
  return name === LEASE_NAME ? `${verb} leases` : `${verb} leases/${name}`;
}

export function leasePorts(
  connection: Connection,
  installation?: Installation,
  namespace: string = connection.namespace,
): Pick<Cluster, "readLease" | "writeLease"> {
  const leases = `/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases`;
  const settings = installation && { [INSTALLATION_ANNOTATION]: installationFormat.write(installation) };
  return {
    async readLease(name: string = LEASE_NAME): Promise<LeaseView | undefined> {
      const raw = await connection.get<Wire<V1Lease>>({
        ...QUICK,
        action: actionOn(name, "get"),
        path: `${leases}/${name}`,
      });
      return raw && slimLease(raw);
    },

    async writeLease(
      lease: Omit<LeaseView, "version">,
      over: LeaseView | undefined,
      name: string = LEASE_NAME,
    ): Promise<LeaseView | "stale"> {
      const annotations = { ...lease.annotations, ...(name === LEASE_NAME && settings) };
      const reply = await connection.call<Wire<V1Lease>>({
        ...QUICK,
        ...(over
          ? { action: actionOn(name, "update"), method: "PUT", path: `${leases}/${name}` }
          : { action: actionOn(name, "create"), method: "POST", path: leases }),
        body: {
          metadata: { name, resourceVersion: over?.version, annotations },
          spec: {
            holderIdentity: lease.holder,
            leaseDurationSeconds: lease.durationMs / SECOND_MS || undefined,
            // The API insists on microseconds.
            renewTime: new Date(lease.renewedAtMs).toISOString().replace("Z", "000Z"),
          },
        },
        expect: ({ code }) => code === 409,
      });
      return reply.ok ? slimLease(reply.body) : "stale";
    },
  };
}

export interface FoundLease extends LeaseView {
  namespace: string;
  installation: Installation | undefined;
}

/** The controller's Lease, in whichever namespace it was last renewed, unless one is named or only one may be read. */
export async function findLease(
  connection: Connection,
  namespace: string | undefined,
): Promise<FoundLease | undefined> {
  const slim = (raw: Wire<V1Lease>): FoundLease => ({
    ...slimLease(raw),
    namespace: raw.metadata?.namespace ?? "",
    installation: installationFormat.read(raw.metadata?.annotations?.[INSTALLATION_ANNOTATION]),
  });
  const path = `/apis/coordination.k8s.io/v1${namespace ? `/namespaces/${namespace}` : ""}/leases`;
  const source = { resource: "leases", path, query: { fieldSelector: `metadata.name=${LEASE_NAME}` }, slim };
  try {
    return (await listAll(connection, source, "cached")).items.sort((a, b) => b.renewedAtMs - a.renewedAtMs)[0];
  } catch (error) {
    if (namespace !== undefined || failureOf(error)?.code !== "403") throw error;
    return findLease(connection, connection.namespace);
  }
}
