import type { Brake } from "../core/brake/record.ts";
import { BRAKES, faultOf, isApplied, needsPerson, overruleCommand } from "../core/brake/record.ts";
import type { Pause } from "../core/controls/controls.ts";
import { activePauses, CONTROLS, withoutPauses } from "../core/controls/controls.ts";
import { brakeStatus, pauseStatus } from "../core/diagnosis/controls.ts";
import { UsageError, UserError } from "../core/model/errors.ts";
import type { LeaseView } from "../core/model/ports.ts";
import { listOf, plainText } from "../core/model/text.ts";
import type { ResumeFlags } from "./cli/control-flags.ts";
import type { ExitCode } from "./cli/exit-codes.ts";
import type { Desk } from "./controls/desk.ts";
import { awaitController, endingOf, openDesk, tellController, writeControls } from "./controls/desk.ts";
import { findNodes } from "./controls/find-nodes.ts";
import type { CommandEnding, PlannedChange } from "./render/confirm-and-apply.ts";
import { confirmAndApply } from "./render/confirm-and-apply.ts";
import { advice, paragraph, Terminal } from "./render/terminal.ts";
import { nodeNamesIn } from "./rollout/named-nodes.ts";

/** A paused node may be gone by now, so names are looked up among the pauses first. */
async function pausesNamed(names: readonly string[], active: readonly Pause[], desk: Desk): Promise<Pause[]> {
  const isCalled = ({ instanceId, node }: Pause, name: string): boolean =>
    [instanceId, node, node?.split(".")[0]].includes(name);
  const others = names.filter((name) => !active.some((each) => isCalled(each, name)));
  if (others.length > 0) await findNodes(others, desk);
  if (active.some(({ instanceId }) => instanceId === undefined))
    throw new UserError(
      "the whole cluster is paused, and one node cannot be let out of that; run lastcall resume with no node",
    );
  return active.filter((each) => names.some((name) => isCalled(each, name)));
}

async function liftPauses(names: readonly string[] | undefined, desk: Desk): Promise<PlannedChange> {
  const active = activePauses(CONTROLS.of(desk.lease), desk.clock.now());
  const lifted = names ? await pausesNamed(names, active, desk) : active;
  const brakes = BRAKES.of(desk.lease).brakes.filter(needsPerson);
  const reminders = brakes.map((brake) =>
    advice(`The brake on ${brake.group} stays on. To overrule it: `, overruleCommand(brake)),
  );
  const nothing = paragraph(names ? "No such node is paused." : "Nothing is paused.");
  return {
    command: "resume",
    planLines: [
      ...lifted.map(({ node, reason }) =>
        paragraph(`Lift the pause of ${node ?? "the whole cluster"}${reason ? ` (${reason})` : ""}.`),
      ),
      ...reminders,
    ],
    planFields: { pauses: lifted.map(pauseStatus), brakes: [] },
    nothingToDo: lifted.length === 0 ? { lines: [nothing, ...reminders] } : undefined,
    apply: async () =>
      endingOf(await tellController(desk, (controls, nowMs) => withoutPauses(controls, lifted, nowMs)), "Resumed."),
  };
}

function overrule(groupNames: readonly string[], desk: Desk): PlannedChange {
  const brakesOn = (lease: LeaseView): Brake[] =>
    BRAKES.of(lease).brakes.filter((brake) => isApplied(brake) || needsPerson(brake));
  const all = brakesOn(desk.lease);
  const brakes = groupNames.map((typed) => {
    const brake =
      all.find(({ group }) => group === typed) ?? all.find(({ group }) => group.toLowerCase() === typed.toLowerCase());
    if (brake) return brake;
    const others = all.length > 0 ? `it is on ${listOf(all.map(({ group }) => group))}` : "it is on no ASG";
    throw new UserError(`the brake is not on ${plainText(typed, 100)}; ${others}`);
  });
  const groups = [...new Set(brakes.map(({ group }) => group))];
  return {
    command: "resume",
    planLines: [
      ...brakes.map((brake) => paragraph(`Overrule the brake on ${brake.group}, although ${faultOf(brake)}.`)),
      paragraph("Pods will be moved onto those nodes, and the brake will not stop this rollout again."),
    ],
    planFields: { pauses: [], brakes: brakes.map(brakeStatus) },
    async apply(): Promise<CommandEnding> {
      await writeControls(desk, (controls, at) => ({
        ...controls,
        overrules: [...controls.overrules, ...groups.map((group) => ({ group, at }))],
      }));
      const isLifted = (lease: LeaseView): boolean => !brakesOn(lease).some(({ group }) => groups.includes(group));
      return endingOf(await awaitController(desk, isLifted), "The brake is overruled.");
    },
  };
}

export async function resume(flags: ResumeFlags, operands: readonly string[]): Promise<ExitCode> {
  const names = nodeNamesIn(operands);
  if (names && flags.brake) throw new UsageError("--brake is for whole ASGs; give either that or nodes");
  const desk = await openDesk(flags);
  const change = flags.brake ? overrule(flags.brake, desk) : await liftPauses(names, desk);
  return confirmAndApply(change, flags, new Terminal(flags.output));
}
