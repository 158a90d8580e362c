import type { Entry } from "../../core/diagnosis/diagnose.ts";
import { formatSeconds } from "../../core/diagnosis/status.ts";
import { listOf } from "../../core/model/text.ts";
import { advice, hanging, paragraph, styled } from "./terminal.ts";

const MOST_BLOCKS = 20;
const PRICES: Readonly<Record<string, string>> = {
  "local-data": ", which destroys the data",
  brake: ", which moves more pods onto the failed nodes",
};

function field(label: string, text: string | null | false): string[] {
  return text ? [hanging(`  ${label.padEnd(9)}`, text, "dim")] : [];
}

/** The ways that mend the cause, and then those that have a price. */
export function waysOut(label: string, kind: string, advice: string | null | undefined): string[] {
  const price = PRICES[kind] ?? "";
  return (advice?.split("; ") ?? []).map((way, index) =>
    hanging(index === 0 ? label : " ".repeat(label.length), way.replace(/^to go on regardless/, `$&${price}`), "dim"),
  );
}

function block(entry: Entry, others: readonly Entry[]): string {
  const { cause, routine, group, instanceId, node, pod, owner, chain, evidence, waitingSeconds, secondsLeft } = entry;
  const subject = node ?? instanceId ?? (group ? `group ${group}` : "cluster");
  const times = [
    waitingSeconds !== null && `waiting for ${formatSeconds(waitingSeconds)}`,
    secondsLeft !== null && `${formatSeconds(secondsLeft)} left until the deadline`,
    secondsLeft === null && entry.advice !== null && instanceId !== null && "no deadline ends the wait",
  ];
  return [
    `${styled("bold", subject)}: ${routine ? styled("dim", `${cause} (routine)`) : styled("yellow", cause)}`,
    ...field("instance", instanceId && (group ? `${instanceId} in ASG ${group}` : instanceId)),
    ...field("likewise", listOf(others.map((other) => other.node ?? other.instanceId ?? `group ${other.group}`))),
    ...field("app", entry.app !== owner && entry.app),
    ...field("pod", pod && (owner ? `${pod}, of ${owner}` : pod)),
    ...chain.flatMap((link, index) => field(index === 0 ? "what" : "because", link)),
    ...field("evidence", evidence),
    ...field("time", times.filter(Boolean).join(", ")),
    advice("  next     ", entry.next),
    ...waysOut("  ways out ", entry.cause, entry.advice),
    ...(entry.otherwise && !entry.advice ? [advice("  or       ", entry.otherwise)] : []),
  ].join("\n");
}

/** Nodes with one story share a block, under the most pressing, so that a long queue does not bury the rest. */
export function diagnosisLines(entries: readonly Entry[]): string[] {
  if (entries.length === 0) return ["Nothing is stuck."];
  const stories = Map.groupBy(entries, ({ cause, chain, evidence }) => JSON.stringify([cause, chain, evidence]));
  const blocks = [...stories.values()].flatMap(([first, ...others]) => (first ? block(first, others) : []));
  const rest = blocks.splice(MOST_BLOCKS).length;
  if (rest > 0) blocks.push(paragraph(`and ${rest} more; name an ASG, instance or node, or use --output json`));
  return [blocks.join("\n\n")];
}
