/** A build that lacks a label, has a new taint or leaves less room fails an app before any of its pods has run there. */

import type { NodeView, PodView } from "../model/cluster.ts";
import { type Misfit, misfitOf } from "../scheduling/fits.ts";
import { shapeLike } from "../scheduling/forecast.ts";
import { isExtendedResource, without } from "../scheduling/resources.ts";

/** AWS chooses these for each instance, whatever its build. */
const CHOSEN_BY_AWS = /^(topology|failure-domain)\.|(hostname|instance-type|capacity-?type|lifecycle)$/i;

const SYMPTOMS: Readonly<Record<Misfit, string>> = {
  placement: "needs a label that they lack",
  taint: "does not tolerate their taints",
  size: "is too large for them",
  volume: "cannot reach its volume from them",
};

export interface MisfitFacts {
  /** Some of each. */
  old: readonly NodeView[];
  fresh: readonly NodeView[];
  /** Those of no ASG that the rollout concerns. */
  others(): readonly NodeView[];
}

export function misfitOn(node: NodeView, pod: PodView, inPlaceOf: NodeView = node): Misfit | undefined {
  const chosen = Object.entries(inPlaceOf.labels).filter(([key]) => CHOSEN_BY_AWS.test(key));
  const shape = shapeLike(node, inPlaceOf.name, inPlaceOf.zone);
  // A Node that lists none of an extended resource may get it late, or serve it through DRA.
  const unlisted = Object.keys(pod.requests.others ?? {}).filter(
    (name) => isExtendedResource(name) && !node.allocatable.others?.[name],
  );
  const requests = without(unlisted, pod.requests);
  return misfitOf({ ...pod, requests }, [], { ...shape, labels: { ...shape.labels, ...Object.fromEntries(chosen) } });
}

/** Whether it is worth reading the pods that have yet to move. */
export function looksDifferent({ old: [model], fresh: [first] }: MisfitFacts): boolean {
  if (model === undefined || first === undefined) return false;
  return (
    Object.entries(model.labels).some(([key, value]) => !CHOSEN_BY_AWS.test(key) && first.labels[key] !== value) ||
    shapeLike(first, model.name, model.zone).taints.some(({ key }) => !model.taints.some((each) => each.key === key))
  );
}

/** The symptom, if the pod could run on every old node, and on no new one or any other. */
export function misfitOfBuild(pod: PodView, { old, fresh, others }: MisfitFacts): string | undefined {
  const [model] = old;
  const [first] = fresh;
  const misfit = model && first && !pod.hasOtherScheduler ? misfitOn(first, pod, model) : undefined;
  if (misfit === undefined || !fresh.every((node) => misfitOn(node, pod, model))) return undefined;
  const isOfBuild = !old.some((node) => misfitOn(node, pod)) && others().every((node) => misfitOn(node, pod));
  return isOfBuild ? SYMPTOMS[misfit] : undefined;
}
