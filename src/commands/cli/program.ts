import { Command, CommanderError, Option } from "commander";
import { messageOf, UsageError } from "../../core/model/errors.ts";
import { plainText } from "../../core/model/text.ts";
import { limitHeapGrowth } from "../../runtime/heap.ts";
import { catchOutputErrors, outputFailed, outputFlushed } from "../../runtime/output.ts";
import { explain } from "./advice.ts";
import { COMMANDS, type CommandSpec } from "./catalogue.ts";
import { complain } from "./complain.ts";
import { flagDoubts, misspeltVariables } from "./doubts.ts";
import { EXIT, type ExitCode } from "./exit-codes.ts";
import { type Environment, type Flag, flagName, readFlags } from "./flags.ts";
import { type Translation, translateNth } from "./nth.ts";
import { refuseRemoved } from "./removed.ts";
import { VERSION } from "./version.ts";

function optionOf(key: string, { takes, short, help, fallback, required, repeats }: Flag<unknown>): Option {
  const note = required ? " (required)" : takes && fallback ? ` (default: ${fallback})` : "";
  const option = new Option(`${short ? `${short}, ` : ""}${flagName(key)}${takes ? ` <${takes}>` : ""}`, help + note);
  // Commander would read `--no-wait` as the negation of `--wait`.
  option.negate = false;
  return repeats ? option.argParser((text: string, before?: string) => (before ? `${before},${text}` : text)) : option;
}

function register(
  program: Command,
  spec: CommandSpec,
  { environment, sources, notes }: Translation,
  onExit: (code: ExitCode) => void,
): void {
  const command = program.command(spec.name).description(spec.summary);
  if (spec.operands) command.argument(spec.operands);
  for (const [key, flag] of Object.entries(spec.flags)) command.addOption(optionOf(key, flag));
  const examples = spec.examples.map((example) => `  ${example}`).join("\n");
  command.addHelpText(
    "after",
    `\nEvery flag can also be set with the environment variable LASTCALL_<FLAG_NAME>.\n\nExamples:\n${examples}`,
  );
  command.action(async () => {
    const typed = Object.fromEntries(Object.entries(command.opts()).map(([key, value]) => [key, String(value)]));
    const flags = readFlags(spec.flags, typed, environment, sources);
    const tables = COMMANDS.map((each) => each.flags);
    const doubts = [
      ...misspeltVariables(spec.flags, tables, environment),
      ...flagDoubts(spec.flags, typed, environment, sources),
    ];
    // The controller puts them in its log instead.
    if (spec.name !== "run") for (const doubt of doubts) complain(`warning: ${doubt}`);
    const doubtful = doubts.map((text) => ({ event: "DoubtfulSetting", text }) as const);
    onExit(await spec.start(flags, command.args, [...notes, ...doubtful]));
  });
}

/** Commander quotes an unknown option with its value, which could be a mistyped webhook's address. */
function complainOfUsage(text: string): void {
  const cause = text.replace(/^error: /, "").replace(/^(unknown option '[^=']*)=.*'/s, "$1'");
  complain(`${plainText(cause).trim()}; see --help`);
}

export async function runProgram(args: readonly string[], environment: Environment): Promise<ExitCode> {
  const input =
    args[0] === "run" ? translateNth(args, environment) : { args: [...args], environment, sources: {}, notes: [] };
  let exitCode: ExitCode = EXIT.ok;
  const program = new Command("lastcall")
    .description("Drains a Kubernetes node before its Auto Scaling group (ASG) terminates the instance.")
    .version(VERSION)
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({ outputError: complainOfUsage });
  for (const spec of COMMANDS) {
    register(program, spec, input, (code) => {
      exitCode = code;
    });
  }
  try {
    if (args[0] === "run") refuseRemoved(args, environment);
    await program.parseAsync(input.args, { from: "user" });
    return exitCode;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.ok : EXIT.usage;
    complain(explain(error));
    return error instanceof UsageError ? EXIT.usage : EXIT.failed;
  }
}

/** As `runProgram`, but waits for its output to get out. A reader that has had enough, such as `head`, is no failure. */
export async function runProcess(args: readonly string[], environment: Environment): Promise<ExitCode> {
  catchOutputErrors();
  limitHeapGrowth();
  const exitCode = await runProgram(args, environment);
  await outputFlushed();
  if (!outputFailed.aborted) return exitCode;
  const isClosed = ["EPIPE", "ECONNRESET", "EIO"].includes(outputFailed.reason.code);
  const cause = isClosed ? "its output was closed" : `its output was lost: ${messageOf(outputFailed.reason)}`;
  if (exitCode === EXIT.interrupted) complain(`stopped, because ${cause}; the same command resumes it`);
  else if (!isClosed) complain(cause);
  await outputFlushed();
  return isClosed || exitCode !== EXIT.ok ? exitCode : EXIT.failed;
}
