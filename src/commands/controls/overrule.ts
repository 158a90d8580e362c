/** `resume --brake`. The controller does the work, unless its Lease has been lost. Then only AWS can be told. */
import { brakeStatus } from "../../core/diagnosis/controls.ts";
import { isLeaseLive } from "../../core/leader/election.ts";
import { UserError } from "../../core/model/errors.ts";
import type { Fleet, LeaseView } from "../../core/model/ports.ts";
import { listOf, plainText } from "../../core/model/text.ts";
import { PAUSE_PROCESS } from "../../core/rollout/state.ts";
import { causeBehind } from "../../core/verdict/advice.ts";
import type { Brake } from "../../core/verdict/brake.ts";
import { BRAKES, faultOf, isInForce } from "../../core/verdict/brake.ts";
import { suspensionsOn } from "../../core/verdict/suspension.ts";
import { explain } from "../cli/advice.ts";
import type { ResumeFlags } from "../cli/control-flags.ts";
import type { CommandEnding, PlannedChange } from "../render/confirm-and-apply.ts";
import { paragraph } from "../render/terminal.ts";
import { awaitController, type Desk, endingOf, findDesk, writeControls } from "./desk.ts";

function brakesOn(lease: LeaseView | undefined): Brake[] {
  return BRAKES.of(lease).brakes.filter(isInForce);
}

/** Those of the ASGs whose refresh is suspended. */
async function suspendedAmong(
  names: readonly string[],
  flags: ResumeFlags,
  desk: Desk | undefined,
): Promise<{ fleet: Fleet; names: string[] }> {
  // The other controls load nothing of AWS.
  const [{ openAwsSession }, { findGroups }] = await Promise.all([
    import("../session/session.ts"),
    import("../session/find-groups.ts"),
  ]);
  const unset = { groupTag: undefined, hookName: undefined, queueUrl: undefined };
  // The ASGs are named, so the cluster need not be.
  const clusterName = flags.clusterName ?? desk?.clusterName ?? "unknown";
  const session = await openAwsSession({ ...flags, ...unset, clusterName }, desk?.lease.installation);
  const groups = (await findGroups(names, session)).map(({ group }) => group);
  return {
    fleet: session.fleet,
    names: groups.flatMap(({ name, suspended }) => (suspended.includes(PAUSE_PROCESS) ? name : [])),
  };
}

export async function overrule(typed: readonly string[], flags: ResumeFlags): Promise<PlannedChange> {
  const desk = await findDesk(flags);
  const all = brakesOn(desk?.lease);
  const brakeOn = (name: string): Brake | undefined =>
    all.find(({ group }) => group === name) ?? all.find(({ group }) => group.toLowerCase() === name.toLowerCase());
  const brakes = [...new Set(typed.flatMap((name) => brakeOn(name) ?? []))];
  const groups = brakes.map(({ group }) => group);
  const isLive = desk !== undefined && isLeaseLive(desk.lease, desk.clock.now());
  const steered = suspensionsOn(desk?.lease).map(({ group }) => group);
  const unknown = typed.filter((name) => !brakeOn(name));
  const refuse = (name: string, more = ""): UserError =>
    new UserError(
      `the brake is not on ${plainText(name, 100)}; it is on ${listOf(all.map(({ group }) => group)) || "no ASG"}${more}`,
    );

  // A new controller takes a suspension of which it has no record for someone else's.
  const refreshed = brakes.flatMap((brake) => (causeBehind(brake, desk?.lease) === "refresh" ? brake.group : []));
  const asked = [...unknown, ...refreshed.filter((name) => !steered.includes(name))];
  const found =
    asked.length === 0
      ? undefined
      : await suspendedAmong(asked, flags, desk).catch((error: unknown) => {
          if (unknown[0] !== undefined)
            throw refuse(unknown[0], `, and AWS shows no suspended refresh either: ${explain(error)}`);
          return undefined;
        });
  const orphans = found?.names.filter((name) => !steered.includes(name)) ?? [];
  const stranger = unknown.find((name) => !orphans.some((each) => each.toLowerCase() === name.toLowerCase()));
  if (stranger !== undefined) throw refuse(stranger);

  return {
    command: "resume",
    planLines: [
      ...brakes.map((brake) => paragraph(`Overrule the brake on ${brake.group}, although ${faultOf(brake)}.`)),
      ...(brakes.length > 0
        ? [paragraph("Pods will be moved onto those nodes, and the brake will not stop this rollout again.")]
        : []),
      ...orphans.map((name) => paragraph(`Resume the ${PAUSE_PROCESS} process of ${name}, which no controller will.`)),
      ...(orphans.length > 0 && !isLive
        ? [paragraph("No controller is running, so nothing drains the nodes that the refresh takes next.")]
        : []),
    ],
    planFields: { pauses: [], brakes: brakes.map((brake) => brakeStatus(brake, desk?.lease)), resumed: orphans },
    async apply(): Promise<CommandEnding> {
      if (desk && groups.length > 0)
        await writeControls(desk, (controls, at) => ({
          ...controls,
          overrules: [...controls.overrules, ...groups.map((group) => ({ group, at }))],
        }));
      const isLifted = (lease: LeaseView): boolean => !brakesOn(lease).some(({ group }) => groups.includes(group));
      const uptake = desk && groups.length > 0 ? await awaitController(desk, isLifted) : undefined;
      if (uptake !== "interrupted") for (const name of orphans) await found?.fleet.resume(name, PAUSE_PROCESS);
      if (uptake) return endingOf(uptake, "The brake is overruled.");
      return { result: "done", lines: [paragraph("The refresh is resumed.")], fields: { controllerRunning: isLive } };
    },
  };
}
