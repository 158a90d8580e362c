import { reportFailure } from "../../cache/loop.ts";
import {
  followerRole,
  LEASE_DURATION_MS,
  type LeaseObservation,
  mayClaim,
  observeLease,
  RENEW_DEADLINE_MS,
  RENEW_EVERY_MS,
  type Role,
} from "../../core/leader/election.ts";
import type { LeaseView } from "../../core/model/ports.ts";
import { MINUTE_MS } from "../../core/model/time.ts";
import { sleep } from "../../runtime/clock.ts";
import type { Context } from "../context.ts";
import type { LeaseState } from "./lease-state.ts";

export interface Candidacy {
  onRole(role: Role): void;
  /** This replica's node is on its way out. */
  isLeaving(): boolean;
  /** Another replica is Ready on a node that stays. */
  hasSuccessor(): boolean;
  /** Since when this replica has not reached AWS. The fault may be its own node's. */
  cutOffSinceMs(): number | undefined;
}

/** A successor that looks Ready but never takes the Lease must not keep the cluster without a leader. */
const HAND_OVER_AT_MOST_EVERY_MS = MINUTE_MS;
const CUT_OFF_AFTER_MS = MINUTE_MS;

/** Holds or waits for the Lease until the signal aborts, then gives it up so that a standby starts at once. */
export async function campaign(candidacy: Candidacy, state: LeaseState, context: Context): Promise<void> {
  const { cluster, clock, signal, identity } = context;
  const beat = context.watchdog.watch("leadership", 2 * MINUTE_MS, signal);
  let observed: LeaseObservation | undefined;
  let leadsUntilMs = 0;
  let handedOverAtMs = -Infinity;

  const isLeading = (): boolean => clock.now() < leadsUntilMs;

  const isCutOff = (): boolean => clock.now() >= (candidacy.cutOffSinceMs() ?? Infinity) + CUT_OFF_AFTER_MS;

  function observe(lease: LeaseView | undefined): LeaseObservation {
    if (lease !== undefined) state.observe(lease);
    return observeLease(lease, observed, clock.now());
  }

  async function write(holder: string | undefined): Promise<LeaseView | undefined> {
    const renewedAtMs = clock.now();
    const annotations = state.annotationsOver(observed?.lease);
    const written = await cluster.writeLease(
      { holder, renewedAtMs, durationMs: LEASE_DURATION_MS, annotations },
      observed?.lease,
    );
    if (written === "stale") return undefined;
    observed = observe(written);
    leadsUntilMs = holder === undefined ? 0 : renewedAtMs + RENEW_DEADLINE_MS;
    return written;
  }

  function reasonToHandOver(): string | undefined {
    if (!isLeading() || clock.now() < handedOverAtMs + HAND_OVER_AT_MOST_EVERY_MS) return undefined;
    if (candidacy.hasSuccessor()) return "this replica's node is leaving, so another takes over";
    return isCutOff() ? "this replica cannot reach AWS, so another gets to try" : undefined;
  }

  async function step(): Promise<void> {
    const reason = reasonToHandOver();
    if (reason !== undefined) {
      context.report({ event: "HandingOver", text: reason });
      handedOverAtMs = clock.now();
      leadsUntilMs = 0;
      candidacy.onRole("caretaker");
      await write(undefined);
      return;
    }
    if (isLeading() && (await write(identity.replicaId))) return;
    observed = observe(await cluster.readLease());
    if (observed.lease?.holder !== identity.replicaId) leadsUntilMs = 0;
    if (mayClaim(observed, identity.replicaId, candidacy.isLeaving() || isCutOff(), clock.now()))
      await write(identity.replicaId);
  }

  for (let failures = 0; !signal.aborted; beat()) {
    try {
      await step();
      failures = 0;
    } catch (error) {
      reportFailure(context, error, ++failures);
    }
    if (signal.aborted) break;
    candidacy.onRole(isLeading() ? "leader" : followerRole(observed, identity.replicaId, clock.now()));
    await sleep(clock, isLeading() ? RENEW_EVERY_MS : RENEW_EVERY_MS / 2, signal);
  }
  // If this fails, the Lease runs out by itself.
  if (isLeading()) await write(undefined).catch(() => undefined);
}
