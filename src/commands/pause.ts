import type { Controls, Pause } from "../core/controls/controls.ts";
import {
  activePauses,
  CONTROLS,
  endOf,
  MOST_NODE_CONTROLS,
  MOST_PAUSE_BYTES,
  NO_CONTROLS,
  pauseText,
  withPauses,
} from "../core/controls/controls.ts";
import { UserError } from "../core/model/errors.ts";
import { listOf } from "../core/model/text.ts";
import { formatDuration, SECOND_MS } from "../core/model/time.ts";
import type { PauseFlags } from "./cli/control-flags.ts";
import type { ExitCode } from "./cli/exit-codes.ts";
import { endingOf, openDesk, tellController } from "./controls/desk.ts";
import { findNodes } from "./controls/find-nodes.ts";
import type { PlannedChange } from "./render/confirm-and-apply.ts";
import { confirmAndApply } from "./render/confirm-and-apply.ts";
import { paragraph, Terminal } from "./render/terminal.ts";
import { nodeNamesIn } from "./rollout/named-nodes.ts";

const WHAT_GOES_ON =
  "Leaving nodes are still tainted, and their hooks kept open. Spot interruptions and the end of a hook's global timeout still drain a node, and AWS goes on with any instance refresh.";

export async function pause(flags: PauseFlags, operands: readonly string[]): Promise<ExitCode> {
  const names = nodeNamesIn(operands);
  const desk = await openDesk(flags);
  const nodes = names && (await findNodes(names, desk));
  const scopes: Pick<Pause, "instanceId" | "node">[] = nodes?.map(({ instanceId, name }) => ({
    instanceId,
    node: name,
  })) ?? [{}];
  const scope = nodes
    ? listOf(
        nodes.map(({ name }) => name),
        10,
      )
    : `all of ${desk.clusterName ?? "the cluster"}`;
  const length = flags.for === undefined ? "until lastcall resume" : `for ${formatDuration(flags.for)}`;

  function edit(controls: Controls, at: number): Controls {
    const until = flags.for === undefined ? undefined : at + flags.for;
    const edited = withPauses(
      controls,
      scopes.map((each) => ({ ...each, at, until, reason: flags.reason })),
      at,
    );
    const named = activePauses(edited, at).filter(({ node }) => node);
    if (nodes === undefined) return edited;
    if (named.length > MOST_NODE_CONTROLS)
      throw new UserError(
        `at most ${MOST_NODE_CONTROLS} nodes can be paused by name; resume some, or pause the whole cluster`,
      );
    if (Buffer.byteLength(CONTROLS.write({ ...NO_CONTROLS, pauses: named })) > MOST_PAUSE_BYTES)
      throw new UserError(
        "the controller's Lease has no room for these pauses; give a shorter --reason, resume some nodes, or pause the whole cluster",
      );
    return edited;
  }

  const nowMs = desk.clock.now();
  const longer = activePauses(CONTROLS.of(desk.lease), nowMs).filter(
    (each) =>
      endOf(each) > nowMs + (flags.for ?? Infinity) && scopes.some(({ instanceId }) => instanceId === each.instanceId),
  );
  const stays = longer.map((each) =>
    paragraph(`A longer pause${each.node ? ` of ${each.node}` : ""} stays as it is: ${pauseText(each)}.`),
  );
  const change: PlannedChange = {
    command: "pause",
    planLines: [paragraph(`Pause ${scope} ${length}.`), ...stays, paragraph(WHAT_GOES_ON)],
    planFields: {
      nodes: nodes?.map(({ name }) => name) ?? null,
      seconds: flags.for === undefined ? null : flags.for / SECOND_MS,
      reason: flags.reason ?? null,
    },
    apply: async () => endingOf(await tellController(desk, edit), "Paused."),
  };
  return confirmAndApply(change, flags, new Terminal(flags.output));
}
