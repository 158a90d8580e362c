import { isRoutine } from "../blockers.ts";
import { nameOf } from "../cluster.ts";
import { displacedAmong } from "../displacement.ts";
import { recordOf } from "../drain/record.ts";
import type { Casebook, Diagnosis } from "./casebook.ts";
import { groupCauses } from "./groups.ts";
import { controllerCommand, instanceDiagnoses } from "./instances.ts";
import { ownerName, whyPending } from "./pods.ts";

/** One for each owner, and none that another diagnosis has already followed to its root. */
function displacedDiagnoses(casebook: Casebook, known: readonly Diagnosis[]): Diagnosis[] {
  const byOwner = new Map<string | undefined, Diagnosis>();
  for (const { instance, node } of casebook.groups.flatMap(({ members }) => members)) {
    const { displaces, drainStartedAt = 0 } = (node && recordOf(node)) ?? {};
    const displaced = displaces
      ? displacedAmong(casebook.pendingPods, new Map(displaces.map((key) => [key, drainStartedAt])))
      : [];
    for (const { pod: name, sinceMs } of displaced) {
      const pod = casebook.pendingPods.find((candidate) => nameOf(candidate) === name);
      if (
        pod === undefined ||
        byOwner.has(pod.owner?.uid) ||
        known.some(({ chain }) => chain.some((link) => link.includes(name)))
      )
        continue;
      const about = {
        group: instance.groupName,
        instanceId: instance.id,
        node: node?.name,
        pod: name,
        owner: ownerName(pod, casebook),
      };
      byOwner.set(pod.owner?.uid, { ...about, ...whyPending(pod, casebook), cause: "pending-pods", sinceMs });
    }
  }
  return [...byOwner.values()];
}

/** All that is stuck or waiting: what needs a person first, and within that, what runs out first. */
export function diagnose(casebook: Casebook): Diagnosis[] {
  const found = casebook.groups.flatMap((survey) => [
    ...groupCauses(survey, casebook).map((cause): Diagnosis => ({ ...cause, group: survey.group.name })),
    ...survey.members.flatMap((member) => instanceDiagnoses(member, survey, casebook)),
  ]);
  const all = [...found, ...displacedDiagnoses(casebook, found)];
  if (!casebook.controller.running && !all.some(({ cause }) => cause === "no-controller")) {
    all.push({
      cause: "no-controller",
      chain: ["the next node to leave will not be drained", "no lastcall controller is running"],
      next: controllerCommand(casebook),
    });
  }
  const rank = ({ cause }: Diagnosis): number => (cause === "no-controller" ? 0 : isRoutine({ kind: cause }) ? 2 : 1);
  const endMs = ({ givesUpAtMs }: Diagnosis): number => givesUpAtMs ?? Number.MAX_SAFE_INTEGER;
  return all.sort((a, b) => rank(a) - rank(b) || endMs(a) - endMs(b));
}
