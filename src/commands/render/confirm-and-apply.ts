import { EXIT_CODES, type ExitCode } from "../cli/exit-codes.ts";
import type { Terminal } from "./terminal.ts";

export const NOTHING_CHANGED = "Nothing was changed.";

/** How a command ended. It is printed as `lines`, or with `--output json` as `fields` after those of the plan. */
export interface CommandEnding {
  result: keyof typeof EXIT_CODES;
  lines: readonly string[];
  fields?: object;
}

/** What a command would change, worked out before it writes anything. */
export interface PlannedChange {
  command: string;
  planLines: readonly string[];
  /** The plan in the JSON document, however the command ends. */
  planFields: object;
  /** Set when a blocker stops the command: the line that says so. */
  refusal?: string | undefined;
  /** Set when the goal already holds: what to print in place of the plan. */
  nothingToDo?: Omit<CommandEnding, "result"> | undefined;
  apply(): Promise<CommandEnding>;
}

export interface ConsentFlags {
  dryRun: boolean;
  yes: boolean;
}

type Prompter = Pick<Terminal, "say" | "confirm" | "result">;

async function endingOf(change: PlannedChange, flags: ConsentFlags, terminal: Prompter): Promise<CommandEnding> {
  const { planLines, refusal, nothingToDo } = change;
  if (refusal !== undefined) return { result: "blocked", lines: [...planLines, refusal] };
  if (nothingToDo !== undefined) return { ...nothingToDo, result: flags.dryRun ? "planned" : "done" };
  if (flags.dryRun) return { result: "planned", lines: [...planLines, NOTHING_CHANGED] };
  terminal.say(...planLines);
  if (!(await terminal.confirm("Go ahead?", flags.yes))) return { result: "declined", lines: [NOTHING_CHANGED] };
  return change.apply();
}

/** The flow of every command that changes something: show the plan, ask, apply, print the result. */
export async function confirmAndApply(
  change: PlannedChange,
  flags: ConsentFlags,
  terminal: Prompter,
): Promise<ExitCode> {
  const { result, lines, fields } = await endingOf(change, flags, terminal);
  terminal.result({ command: change.command, result, ...change.planFields, ...fields }, () => lines);
  return EXIT_CODES[result];
}
