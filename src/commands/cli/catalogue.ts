import type { ExitCode } from "./exit-codes.ts";
import type { Flags, ValuesOf } from "./flags.ts";
import { RUN_FLAGS } from "./run-flags.ts";

export interface CommandSpec<Table extends Flags = Flags> {
  name: string;
  /** In commander's notation. */
  operands?: string;
  summary: string;
  examples: readonly string[];
  flags: Table;
  /** Imports the command only now, so that `--help` loads no SDK. */
  start(flags: ValuesOf<Table>, operands: string[]): Promise<ExitCode>;
}

function command<Table extends Flags>(spec: CommandSpec<Table>): CommandSpec {
  return spec as CommandSpec;
}

export const COMMANDS: readonly CommandSpec[] = [
  command({
    name: "run",
    summary: "Run the controller",
    examples: ["lastcall run --cluster-name prod --queue-url lastcall-prod"],
    flags: RUN_FLAGS,
    start: async (flags) => (await import("../run.ts")).run(flags),
  }),
];
