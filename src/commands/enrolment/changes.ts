/** Plans an enrolment's changes from a fresh read, makes them, and reads that they hold. */
import {
  type Change,
  type EnrolmentOptions,
  type EnrolmentPlan,
  planEnrolment,
  planRemoval,
} from "../../core/checks/enrolment.ts";
import { uniqueBySeverity } from "../../core/checks/findings.ts";
import type { GroupListing } from "../../core/model/fleet.ts";
import { SECOND_MS } from "../../core/model/time.ts";
import { sleep } from "../../runtime/clock.ts";
import type { Outcome } from "../rollout/engine.ts";
import type { AwsSession } from "../session/session.ts";

/** Auto Scaling's reads may lag behind its writes. */
const CHECKS = 5;
const CHECK_EVERY_MS = 2 * SECOND_MS;

export interface Enrolment extends EnrolmentOptions {
  groupNames: readonly string[];
  remove: boolean;
}

export async function planChanges(
  enrolment: Enrolment,
  { fleet, operations }: AwsSession,
  known?: readonly GroupListing[],
): Promise<EnrolmentPlan> {
  const listings = known ?? (await operations.listings(enrolment.groupNames));
  const plan = enrolment.remove ? planRemoval : planEnrolment;
  const plans = await Promise.all(
    listings.map(async (listing) => plan({ ...listing, hooks: await fleet.hooks(listing.group.name) }, enrolment)),
  );
  return {
    changes: plans.flatMap(({ changes }) => changes),
    findings: uniqueBySeverity(plans.flatMap(({ findings }) => findings)),
  };
}

function applyChange(change: Change, { fleet, operations }: AwsSession): Promise<void> {
  const { groupName } = change;
  switch (change.kind) {
    case "tag":
      return fleet.tag(groupName, change.key, change.value);
    case "untag":
      return operations.untag(groupName, change.key);
    case "put-hook":
      return fleet.putHook(groupName, change.hook);
    case "delete-hook":
      return operations.deleteHook(groupName, change.hookName);
    case "retention":
      return operations.setRetention(groupName, change.retains);
    default:
      return change satisfies never;
  }
}

export async function applyChanges(
  changes: readonly Change[],
  enrolment: Enrolment,
  session: AwsSession,
): Promise<Outcome> {
  for (const change of changes) await applyChange(change, session);
  for (let checks = 1; !session.signal.aborted; checks++) {
    const { changes: left } = await planChanges(enrolment, session);
    if (left.length === 0) return { result: "done" };
    if (checks === CHECKS) {
      const texts = left.map(({ groupName, text }) => `${text} (${groupName})`);
      const advice = ["The same command tries again."];
      return { result: "halted", reason: `AWS does not show these changes: ${texts.join("; ")}`, advice };
    }
    await sleep(session.clock, CHECK_EVERY_MS, session.signal);
  }
  return { result: "interrupted" };
}
