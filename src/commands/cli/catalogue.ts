import { HISTORY_FLAGS, PAUSE_FLAGS, RELEASE_FLAGS, RESUME_FLAGS } from "./control-flags.ts";
import type { ExitCode } from "./exit-codes.ts";
import type { Flags, ValuesOf } from "./flags.ts";
import { GROW_FLAGS } from "./grow-flags.ts";
import type { Translation } from "./nth.ts";
import { CUTOVER_FLAGS, REFRESH_FLAGS, ROTATE_FLAGS, STATUS_FLAGS, WAIT_FLAGS, WHY_FLAGS } from "./operator-flags.ts";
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
    summary: "Run the controller that drains nodes for ASG lifecycle hooks",
    examples: ["lastcall run --cluster-name prod --queue-url lastcall-prod"],
    flags: RUN_FLAGS,
    start: async (flags, _, notes) => (await import("../run.ts")).run(flags, notes),
  }),
  command({
    name: "status",
    summary: "Show the nodes being drained and what each is waiting for",
    examples: ["lastcall status", "lastcall status --watch"],
    flags: STATUS_FLAGS,
    start: async (flags) => (await import("../status.ts")).status(flags),
  }),
  command({
    name: "why",
    operands: "[group|instance|node]",
    summary: "Explain why a drain or a rollout is stuck, and what to do",
    examples: ["lastcall why", "lastcall why i-0a1b2c3d4e5f60001"],
    flags: WHY_FLAGS,
    start: async (flags, [name]) => (await import("../why.ts")).why(flags, name),
  }),
  command({
    name: "wait",
    operands: "<group...>",
    summary: "Wait until a rollout is over and its apps are whole, whoever started it",
    examples: ["terraform apply && lastcall wait workers --timeout 2h", "lastcall wait blue green --output json"],
    flags: WAIT_FLAGS,
    start: async (flags, groups) => (await import("../wait.ts")).wait(flags, groups),
  }),
  command({
    name: "pause",
    operands: "[node...]",
    summary: "Evict nothing and start nothing, on these nodes or anywhere",
    examples: ['lastcall pause --for 2h --reason "incident"', "lastcall pause i-0a1b2c3d4e5f60001"],
    flags: PAUSE_FLAGS,
    start: async (flags, nodes) => (await import("../pause.ts")).pause(flags, nodes),
  }),
  command({
    name: "resume",
    operands: "[node...]",
    summary: "Lift a pause, or overrule the brake",
    examples: ["lastcall resume", "lastcall resume --brake workers"],
    flags: RESUME_FLAGS,
    start: async (flags, nodes) => (await import("../resume.ts")).resume(flags, nodes),
  }),
  command({
    name: "release",
    operands: "<node...>",
    summary: "Stop waiting: delete a leaving node's pods and complete its hook",
    examples: ["lastcall release i-0a1b2c3d4e5f60001 --dry-run"],
    flags: RELEASE_FLAGS,
    start: async (flags, nodes) => (await import("../release.ts")).release(flags, nodes),
  }),
  command({
    name: "history",
    summary: "Show the nodes that have left, why, and what it cost their apps",
    examples: ["lastcall history --since 12h", "lastcall history --app shop/web"],
    flags: HISTORY_FLAGS,
    start: async (flags) => (await import("../history.ts")).history(flags),
  }),
  command({
    name: "refresh",
    operands: "<group...>",
    summary: "Run an ASG instance refresh, checking one canary node first",
    examples: ["lastcall refresh workers --version 7 --dry-run", "lastcall refresh workers --rollback"],
    flags: REFRESH_FLAGS,
    start: async (flags, groups) => (await import("../refresh.ts")).refresh(flags, groups),
  }),
  command({
    name: "rotate",
    operands: "[node...]",
    summary: "Replace nodes selected by name, ASG, label, version or age",
    examples: ["lastcall rotate --kubelet-version 1.33", "lastcall rotate --group workers --outdated --batch 3"],
    flags: ROTATE_FLAGS,
    start: async (flags, nodes) => (await import("../rotate.ts")).rotate(flags, nodes),
  }),
  command({
    name: "cutover",
    summary: "Move all pods to other ASGs, then scale the old ones to zero",
    examples: ["lastcall cutover --from blue --to green --soak 30m"],
    flags: CUTOVER_FLAGS,
    start: async (flags) => (await import("../cutover.ts")).cutover(flags),
  }),
  command({
    name: "grow",
    operands: "<pool=size...>",
    summary: "Scale up ASGs or AKS node pools in steps, replacing machines that fail to join",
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
    summary: "Add the cluster tag and lastcall's lifecycle hooks to ASGs",
    examples: ["lastcall enroll workers --launch-hook", "lastcall enroll workers --remove"],
    flags: ENROLL_FLAGS,
    start: async (flags, groups) => (await import("../enroll.ts")).enroll(flags, groups),
  }),
  command({
    name: "doctor",
    summary: "Check the queue, the lifecycle hooks, RBAC and the controller",
    examples: ["lastcall doctor"],
    flags: DOCTOR_FLAGS,
    start: async (flags) => (await import("../doctor.ts")).doctor(flags),
  }),
];
