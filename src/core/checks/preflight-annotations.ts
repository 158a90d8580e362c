import { annotationWarnings, DRAIN_ANNOTATION } from "../drain/annotations.ts";
import { isSkipped, isToBeDrained } from "../drain/verdict.ts";
import type { PodView } from "../model/cluster.ts";
import type { Finding } from "./findings.ts";
import { warning } from "./findings.ts";
import { subjectOf } from "./preflight-obstacles.ts";

function findingsFor(pod: PodView): Finding[] {
  if (isSkipped(pod)) {
    const text = `${subjectOf(pod)} is annotated ${DRAIN_ANNOTATION}: skip, so it is not evicted and goes down with its node`;
    return [warning("skipped", text, "remove the annotation if it should be moved first")];
  }
  const reports = isToBeDrained(pod) ? annotationWarnings(pod) : [];
  return reports.map(({ text }) => warning("invalid-annotation", text, "correct the value, or remove the annotation"));
}

/** Of all the pods on the nodes that are to leave, with one standing for its replicas. */
export function annotationFindings(pods: readonly PodView[]): Finding[] {
  const representatives = new Map(pods.map((pod) => [`${subjectOf(pod)} ${JSON.stringify(pod.annotations)}`, pod]));
  return [...representatives.values()].flatMap(findingsFor);
}
