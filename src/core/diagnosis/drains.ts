import { isBestEffortGroup } from "../drain/annotations.ts";
import { previewDrain } from "../drain/preview.ts";
import { isTakingPodsBack, recordOf } from "../drain/record.ts";
import { isSkipped, isToBeDrained } from "../drain/verdict.ts";
import { type NodeView, nameOf, type PodView } from "../model/cluster.ts";
import type { Group } from "../model/fleet.ts";
import { listOf, shellWord } from "../model/text.ts";
import { budgetsOf } from "../scheduling/selectors.ts";
import { causeBehind, wayBackFrom } from "../verdict/advice.ts";
import { BRAKES, type Brake, needsPerson } from "../verdict/brake.ts";
import type { Cause, DiagnosisInput } from "./input.ts";
import { explain, ownerName, skippedCause, stoppingCause, type Told } from "./pods.ts";

export const WATCH_COMMAND = "lastcall status --watch";
export const STOPS = ["paused", "probation", "brake"];

const NEXT_STEPS = new Map([
  ["api-error", "lastcall doctor"],
  ["control-plane", "kubectl get nodes -o wide"],
  ["lookup", "lastcall doctor"],
  ["paused", "lastcall resume"],
  ["eviction-refused", "kubectl get validatingwebhookconfigurations"],
  ["unidentified-node", "kubectl get nodes -o custom-columns=NAME:.metadata.name,ID:.spec.providerID"],
]);

/** Undefined where the node's pods were not read. A pod whose containers have exited holds nothing, finalizer or not. */
export function podsHolding(node: NodeView, { pods }: DiagnosisInput): PodView[] | undefined {
  return pods.get(node.name)?.filter((pod) => isToBeDrained(pod) && !(pod.stopping && pod.containersExited));
}

function groupOf(node: NodeView, { groups }: DiagnosisInput): Group | undefined {
  return groups.find(({ members }) => members.some((member) => member.node === node))?.group;
}

function fateOfData(group: Group | undefined): string | undefined {
  if (group === undefined) return undefined;
  return group.retainsOnAbandon
    ? "at the deadline the ASG retains the instance, with its disks"
    : `the ASG retains no instance, so the data is lost at the deadline; lastcall enroll ${shellWord(group.name)} changes that`;
}

function nextStepFor({ kind, pod }: Told, node: NodeView, input: DiagnosisInput): string {
  if (kind === "probation" && pod) return `kubectl -n ${pod.replace("/", " describe pod ")}`;
  const holding = ({ holds }: Brake): boolean => holds.includes(groupOf(node, input)?.name ?? "");
  const brake = kind === "brake" ? BRAKES.of(input.lease).brakes.filter(needsPerson).find(holding) : undefined;
  return brake ? wayBackFrom(brake, causeBehind(brake, input.lease)).next : (NEXT_STEPS.get(kind) ?? WATCH_COMMAND);
}

function causeOf(told: Told, node: NodeView, input: DiagnosisInput): Cause {
  const { kind, text, pod: name, app, advice } = told;
  const pod = [...(input.pods.get(node.name) ?? []), ...input.pendingPods].find((each) => nameOf(each) === name);
  const explanation: Omit<Cause, "cause"> = explain(told, pod, node, input) ?? {
    chain: [text],
    next: nextStepFor(told, node, input),
  };
  const reopened = isTakingPodsBack(node) && app ? ["the node is open again, so that the pod can come back to it"] : [];
  const chain = explanation.chain.toSpliced(1, 0, ...reopened);
  const evidence = kind === "local-data" ? fateOfData(groupOf(node, input)) : explanation.evidence;
  return { ...explanation, evidence, chain, cause: kind, pod: name, owner: pod && ownerName(pod, input), app, advice };
}

/** What the drain's planner foresees. It holds with the controller down, and for the pods that a record leaves out. */
function foreseenOn(node: NodeView, input: DiagnosisInput): Told[] {
  const { outlook, policy, ask, nowMs } = input;
  const pods = input.pods.get(node.name);
  if (pods === undefined) return [];
  const facts = { node, pods, outlook, isBestEffort: isBestEffortGroup(groupOf(node, input)) };
  const { waits } = previewDrain({ ...facts, budgetsOf: (pod) => budgetsOf(pod, input.budgets) }, policy, ask, nowMs);
  // Only the controller knows of the nodes that are on their way, and of the exceptions that a deadline brings.
  const isKnownHere = ({ kind, app }: Told): boolean =>
    !input.controller.running || app === undefined || ["local-data", "ownerless", "held-job"].includes(kind);
  return waits.flatMap(({ blocker, prospect }) => (prospect === "unknown" ? [] : blocker)).filter(isKnownHere);
}

function volumeCauses(node: NodeView, { pods, attachments, ask }: DiagnosisInput): Cause[] {
  const kept = (pods.get(node.name) ?? [])
    .filter(({ phase }) => phase !== "finished")
    .flatMap(({ namespace, claimNames }) => claimNames.map((name) => ask("claim", namespace, name)))
    .map((claim) => (typeof claim === "object" ? claim.volumeName : undefined));
  const names = attachments.flatMap(({ nodeName, volumeName }) =>
    nodeName === node.name && volumeName && !kept.includes(volumeName) ? volumeName : [],
  );
  if (names.length === 0) return [];
  const chain = [
    `the pods are gone, but volume ${listOf(names)} is still attached`,
    "the CSI driver has not detached it; lastcall waits up to --detach-timeout",
  ];
  return [{ cause: "volume", chain, next: `kubectl get volumeattachments | grep ${node.name}` }];
}

/** What holds one leaving node: first what holds it as a whole, then each pod. */
export function drainCauses(node: NodeView, input: DiagnosisInput): Cause[] {
  const holding = podsHolding(node, input);
  const recorded = input.controller.running ? (recordOf(node)?.progress?.blockers ?? []) : [];
  // Nothing is being tried on its pods, so none of them is in the way.
  const stop = recorded.find(({ kind }) => STOPS.includes(kind));
  if (stop)
    return [stop, ...recorded.filter(({ kind }) => kind === "local-data")].map((each) => causeOf(each, node, input));

  const stopping = (holding ?? []).filter((pod) => pod.stopping);
  const seen =
    holding?.length === 0 ? volumeCauses(node, input) : stopping.map((pod) => stoppingCause(pod, node, input));
  // The record lags by a few seconds, and may name a pod that has left.
  const staying = (input.pods.get(node.name) ?? []).filter((pod) => !pod.stopping || !isToBeDrained(pod));
  const present = new Set([...staying, ...input.pendingPods].map(nameOf));
  const news = recorded
    .filter(({ pod }) => pod === undefined || holding === undefined || present.has(pod))
    .filter(({ kind, pod }) => pod !== undefined || !seen.some((each) => each.cause === kind));
  const isTold = ({ pod, text }: Told): boolean =>
    pod ? [...news, ...seen].some((each) => each.pod === pod) : news.some((each) => each.text === text);
  const blockers = [...news, ...foreseenOn(node, input).filter((each) => !isTold(each))];
  // Replicas under one budget or one limit are held for one reason. Each claim is told of.
  const alike = Map.groupBy(
    [...blockers.map((blocker) => causeOf(blocker, node, input)), ...seen],
    ({ cause, budget, app, chain }) => `${cause} ${budget ?? (cause === "local-data" ? chain[0] : (app ?? chain[0]))}`,
  );
  const skipped = (input.pods.get(node.name) ?? []).filter(isSkipped).map((pod) => skippedCause(pod, input));
  return [...[...alike.values()].flatMap((causes) => causes.slice(0, 1)), ...skipped];
}
