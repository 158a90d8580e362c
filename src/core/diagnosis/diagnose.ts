import { isRoutine } from "../blockers.ts";
import { nameOf } from "../cluster.ts";
import { displacedAmong } from "../displacement.ts";
import { recordOf } from "../drain/record.ts";
import { secondsBetween } from "../status.ts";
import { type Casebook, type Diagnosis, isInFocus } from "./casebook.ts";
import { groupCauses } from "./groups.ts";
import { instanceCauses, leavingCauses, noController } from "./instances.ts";
import { ownerName, whyPending } from "./pods.ts";

/** The JSON output, which programs rely on: add fields, and change none. */
export interface Entry {
  cause: string;
  /** Part of any healthy rollout, and ends by itself. */
  routine: boolean;
  group: string | null;
  instanceId: string | null;
  node: string | null;
  pod: string | null;
  owner: string | null;
  budget: string | null;
  chain: string[];
  evidence: string | null;
  waitingSeconds: number | null;
  secondsLeft: number | null;
  next: string;
}

const ROUTINE_CAUSES = ["leaving", "checkpoint", "rollout"];

/** One for each owner, and none that another diagnosis has already followed to its root. */
function displacedDiagnoses(casebook: Casebook, known: readonly Diagnosis[]): Diagnosis[] {
  const { pendingPods, groups } = casebook;
  const byName = new Map(pendingPods.map((pod) => [nameOf(pod), pod]));
  const explained = new Set(known.flatMap(({ rootPod = "" }) => byName.get(rootPod)?.owner?.uid ?? []));
  const found: Diagnosis[] = [];
  for (const { instance, node } of groups.flatMap(({ members }) => members)) {
    const { displaces, drainStartedAt = 0 } = (node && recordOf(node)) ?? {};
    if (displaces === undefined || !isInFocus(instance.id, casebook)) continue;
    const about = { cause: "pending-pods", group: instance.groupName, instanceId: instance.id, node: node?.name };
    for (const { pod: name, sinceMs } of displacedAmong(
      pendingPods,
      new Map(displaces.map((key) => [key, drainStartedAt])),
    )) {
      const pod = byName.get(name);
      if (pod?.owner === undefined || explained.has(pod.owner.uid)) continue;
      explained.add(pod.owner.uid);
      found.push({ ...about, ...whyPending(pod, casebook), pod: name, owner: ownerName(pod, casebook), sinceMs });
    }
  }
  return found;
}

function fleetDiagnoses(casebook: Casebook): Diagnosis[] {
  const inGroups = casebook.groups.flatMap((survey) => {
    const group = survey.group.name;
    const members = survey.members.filter(({ instance }) => isInFocus(instance.id, casebook));
    return [
      ...groupCauses(survey, casebook).map((cause) => ({ ...cause, group })),
      ...members.flatMap((member) =>
        instanceCauses(member, survey, casebook).map((cause) => ({
          ...cause,
          group,
          instanceId: member.instance.id,
          node: member.node?.name,
        })),
      ),
    ];
  });
  const loose = casebook.looseNodes.flatMap((node) =>
    leavingCauses(node, { hooks: [], openedAtMs: undefined }, casebook).map((cause) => ({
      ...cause,
      instanceId: node.instanceId,
      node: node.name,
    })),
  );
  return [...inGroups, ...loose];
}

export function entryOf(diagnosis: Diagnosis, nowMs: number): Entry {
  const { cause, chain, next, evidence = null, sinceMs, givesUpAtMs } = diagnosis;
  const { group = null, instanceId = null, node = null, pod = null, owner = null, budget = null } = diagnosis;
  return {
    cause,
    routine: isRoutine({ kind: cause }) || ROUTINE_CAUSES.includes(cause),
    ...{ group, instanceId, node, pod, owner, budget, chain, evidence },
    waitingSeconds: secondsBetween(sinceMs, nowMs),
    secondsLeft: secondsBetween(nowMs, givesUpAtMs),
    next,
  };
}

/** All that is stuck or waiting: what needs a person first, and within that, what runs out first. */
export function diagnose(casebook: Casebook): Entry[] {
  const found = fleetDiagnoses(casebook);
  const all = [...found, ...displacedDiagnoses(casebook, found)];
  if (!casebook.controller.running && !all.some(({ cause }) => cause === "no-controller")) {
    all.push(noController("the next node to leave will not be drained", casebook));
  }
  const rank = ({ cause, routine }: Entry): number => (cause === "no-controller" ? 0 : routine ? 2 : 1);
  const left = ({ secondsLeft }: Entry): number => secondsLeft ?? Number.MAX_SAFE_INTEGER;
  return all.map((each) => entryOf(each, casebook.nowMs)).sort((a, b) => rank(a) - rank(b) || left(a) - left(b));
}
