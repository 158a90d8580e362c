import type { Pause } from "../core/controls/controls.ts";
import { activePauses, CONTROLS, withoutPauses } from "../core/controls/controls.ts";
import { unreadableOn } from "../core/controls/unreadable.ts";
import { pauseStatus } from "../core/diagnosis/controls.ts";
import { UsageError, UserError } from "../core/model/errors.ts";
import { plainText } from "../core/model/text.ts";
import { overruleCommand } from "../core/verdict/advice.ts";
import { BRAKES, needsPerson } from "../core/verdict/brake.ts";
import type { ResumeFlags } from "./cli/control-flags.ts";
import type { ExitCode } from "./cli/exit-codes.ts";
import type { Desk } from "./controls/desk.ts";
import { endingOf, openDesk, tellController } from "./controls/desk.ts";
import { findNodes } from "./controls/find-nodes.ts";
import { overrule } from "./controls/overrule.ts";
import type { PlannedChange } from "./render/confirm-and-apply.ts";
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
  const unreadable = names ? {} : unreadableOn(desk.lease);
  return {
    command: "resume",
    planLines: [
      ...lifted.map(({ node, reason }) =>
        paragraph(`Lift the pause of ${node ?? "the whole cluster"}${reason ? ` (${reason})` : ""}.`),
      ),
      ...Object.entries(unreadable).flatMap(([key, text]) => [
        paragraph(
          `Discard ${key}, which cannot be read, and whatever it was holding back (--output json has all of it):`,
        ),
        `  ${plainText(text)}`,
      ]),
      ...reminders,
    ],
    planFields: { pauses: lifted.map(pauseStatus), brakes: [], unreadable },
    nothingToDo: lifted.length === 0 ? { lines: [nothing, ...reminders] } : undefined,
    apply: async () =>
      endingOf(await tellController(desk, (controls, nowMs) => withoutPauses(controls, lifted, nowMs)), "Resumed."),
  };
}

export async function resume(flags: ResumeFlags, operands: readonly string[]): Promise<ExitCode> {
  const names = nodeNamesIn(operands);
  if (names && flags.brake) throw new UsageError("--brake is for whole ASGs; give either that or nodes");
  const change = flags.brake ? await overrule(flags.brake, flags) : await liftPauses(names, await openDesk(flags));
  return confirmAndApply(change, flags, new Terminal(flags.output));
}
