import type { Controls } from "../../core/controls/controls.ts";
import { CONTROLS, withoutExpired } from "../../core/controls/controls.ts";
import { isPausedAsUnreadable, withoutUnreadable } from "../../core/controls/unreadable.ts";
import { isLeaseLive, LEASE_NAME } from "../../core/leader/election.ts";
import { failureOf, messageOf, UserError } from "../../core/model/errors.ts";
import type { Cluster, LeaseView } from "../../core/model/ports.ts";
import { SECOND_MS } from "../../core/model/time.ts";
import { kubeCluster } from "../../kube/cluster.ts";
import { loadKubeTarget } from "../../kube/config.ts";
import { Connection } from "../../kube/connection.ts";
import type { FoundLease } from "../../kube/lease.ts";
import { findLease, leasePorts } from "../../kube/lease.ts";
import type { Clock } from "../../runtime/clock.ts";
import { sleep } from "../../runtime/clock.ts";
import { stopSignal } from "../../runtime/signals.ts";
import { explain } from "../cli/advice.ts";
import { complain } from "../cli/complain.ts";
import type { ClusterFlags } from "../cli/control-flags.ts";
import type { CommandEnding } from "../render/confirm-and-apply.ts";
import { paragraph } from "../render/terminal.ts";
import { refuseOtherCluster } from "../session/other-cluster.ts";
import { retryUntilDone } from "../session/retry.ts";

/** The controller's Lease, as the commands that need no AWS reach it. */
export interface Desk {
  cluster: Cluster;
  clock: Clock;
  signal: AbortSignal;
  clusterName: string | null;
  /** As it was when the desk was opened. */
  lease: FoundLease;
}

export async function openDesk(flags: ClusterFlags): Promise<Desk> {
  const desk = await findDesk(flags);
  if (desk) return desk;
  const { contextName } = loadKubeTarget(flags);
  throw new UserError(`no lastcall controller has ever run in context ${contextName}; check --context and --namespace`);
}

/** Undefined if there is no Lease. */
export async function findDesk(flags: ClusterFlags): Promise<Desk | undefined> {
  const target = loadKubeTarget(flags);
  const connection = new Connection(target, () => {});
  const lease = await findLease(connection, flags.namespace);
  if (lease === undefined) return undefined;
  refuseOtherCluster(lease, flags, target.contextName);
  const cluster = { ...kubeCluster(connection), ...leasePorts(connection, undefined, lease.namespace) };
  return {
    cluster,
    lease,
    clock: connection.serverClock,
    signal: stopSignal(),
    clusterName: lease.installation?.clusterName ?? null,
  };
}

const POLL_EVERY_MS = SECOND_MS / 2;
/** The leader renews every two seconds, and so wins few races. */
const MOST_WRITES = 10;

export async function writeControls(
  { cluster, clock, lease: { namespace } }: Desk,
  edit: (controls: Controls, nowMs: number) => Controls,
): Promise<LeaseView> {
  for (let writes = 0; writes < MOST_WRITES; writes++) {
    const lease = await cluster.readLease();
    if (lease === undefined)
      throw new UserError("the controller's Lease has been deleted; try again once a controller runs");
    const text = CONTROLS.write(withoutExpired(edit(CONTROLS.of(lease), clock.now()), clock.now()));
    const edited = { ...lease.annotations, [CONTROLS.key]: text };
    const annotations = isPausedAsUnreadable({ annotations: edited }, clock.now()) ? edited : withoutUnreadable(edited);
    const written = await cluster.writeLease({ ...lease, annotations }, lease).catch((error: unknown) => {
      if (failureOf(error)?.code !== "422" || !messageOf(error).includes("Too long")) throw error;
      const [largest] = Object.entries(annotations).sort(([, a], [, b]) => b.length - a.length)[0] ?? [];
      throw new UserError(
        `the controller's Lease is full, so nothing was changed; its annotations hold 256 KiB in all, and the largest is ${largest}, which kubectl -n ${namespace} edit lease ${LEASE_NAME} shows`,
      );
    });
    if (written !== "stale") return written;
  }
  throw new UserError("the controller's Lease keeps changing, so nothing was changed; try again");
}

export type Uptake = "obeyed" | "no-controller" | "interrupted";

/** Reads the Lease until `holds` does. With no controller running there is nobody to wait for. */
export async function awaitController(
  { cluster, clock, signal }: Desk,
  holds: (lease: LeaseView) => boolean | Promise<boolean>,
): Promise<Uptake> {
  async function look(): Promise<Uptake | undefined> {
    const lease = await cluster.readLease();
    if (lease && (await holds(lease))) return "obeyed";
    if (!isLeaseLive(lease, clock.now())) return "no-controller";
    await sleep(clock, POLL_EVERY_MS, signal);
    return undefined;
  }
  return (
    (await retryUntilDone(look, (error) => complain(`${explain(error)}; will retry`), { clock, signal })) ??
    "interrupted"
  );
}

/** A renewal that follows the write was made by a leader that had read it. */
export async function tellController(
  desk: Desk,
  edit: (controls: Controls, nowMs: number) => Controls,
): Promise<Uptake> {
  const written = await writeControls(desk, edit);
  return awaitController(desk, ({ renewedAtMs }) => renewedAtMs !== written.renewedAtMs);
}

export function endingOf(uptake: Uptake, done: string): CommandEnding {
  if (uptake === "interrupted")
    return { result: "interrupted", lines: [paragraph("Interrupted. The request stands.")] };
  const note = uptake === "no-controller" ? " No controller is running; the next one will obey this." : "";
  return { result: "done", lines: [paragraph(done + note)], fields: { controllerRunning: uptake === "obeyed" } };
}
