import type { ExitCode } from "./exit-codes.ts";
import type { Flags, ValuesOf } from "./flags.ts";
import { GROW_FLAGS } from "./grow-flags.ts";
import type { Translation } from "./nth.ts";
import { CUTOVER_FLAGS, REFRESH_FLAGS, ROTATE_FLAGS, STATUS_FLAGS, WHY_FLAGS } from "./operator-flags.ts";
import { RUN_FLAGS } from "./run-flags.ts";
import { DOCTOR_FLAGS, ENROLL_FLAGS } from "./setup-flags.ts";

export interface CommandSpec<Table extends Flags = Flags> {
  name: string;
  /** In commander's notation. */
  operands?: string;
  summary: string;
  examples: readonly string[];
  flags: Table;
  /** Imports the command only now, so that `--help` loads no SDK. */
  start(flags: ValuesOf<Table>, operands: string[], notes: Translation["notes"]): Promise<ExitCode>;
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
    start: async (flags, _, notes) => (await import("../run.ts")).run(flags, notes),
  }),
  command({
    name: "status",
    summary: "Show what is leaving, and what it waits for",
    examples: ["lastcall status", "lastcall status --watch"],
    flags: STATUS_FLAGS,
    start: async (flags) => (await import("../status.ts")).status(flags),
  }),
  command({
    name: "why",
    operands: "[group|instance|node]",
    summary: "Say what is stuck, and why",
    examples: ["lastcall why", "lastcall why i-0a1b2c3d4e5f60001"],
    flags: WHY_FLAGS,
    start: async (flags, [name]) => (await import("../why.ts")).why(flags, name),
  }),
  command({
    name: "refresh",
    operands: "<group...>",
    summary: "Run an instance refresh, gated on a canary",
    examples: ["lastcall refresh workers --version 7 --dry-run", "lastcall refresh workers --rollback"],
    flags: REFRESH_FLAGS,
    start: async (flags, groups) => (await import("../refresh.ts")).refresh(flags, groups),
  }),
  command({
    name: "rotate",
    summary: "Replace the nodes that match a selection",
    examples: ["lastcall rotate --kubelet-version 1.33", "lastcall rotate --group workers --outdated --batch 3"],
    flags: ROTATE_FLAGS,
    start: async (flags) => (await import("../rotate.ts")).rotate(flags),
  }),
  command({
    name: "cutover",
    summary: "Move everything from one group to another",
    examples: ["lastcall cutover --from blue --to green --soak 30m"],
    flags: CUTOVER_FLAGS,
    start: async (flags) => (await import("../cutover.ts")).cutover(flags),
  }),
  command({
    name: "grow",
    operands: "<pool=size...>",
    summary: "Grow groups at a pace, and repair them",
    examples: [
      "lastcall grow a=1000 b=1000 --raise-max",
      "lastcall grow --aks prod --resource-group rg --subscription ID user1=998",
    ],
    flags: GROW_FLAGS,
    start: async (flags, pools) => (await import("../grow.ts")).grow(flags, pools),
  }),
  command({
    name: "enroll",
    operands: "<group...>",
    summary: "Put the tag and the hooks on groups",
    examples: ["lastcall enroll workers --launch-hook", "lastcall enroll workers --remove"],
    flags: ENROLL_FLAGS,
    start: async (flags, groups) => (await import("../enroll.ts")).enroll(flags, groups),
  }),
  command({
    name: "doctor",
    summary: "Check the wiring and the permissions",
    examples: ["lastcall doctor"],
    flags: DOCTOR_FLAGS,
    start: async (flags) => (await import("../doctor.ts")).doctor(flags),
  }),
];
