import type { KubeObject } from "./api.ts";

/** How the stand-in kubelet plays a pod. It travels in one annotation, so a pod's replacements inherit it. */
export type Behaviour = {
  /** From being bound to being Ready. */
  startMs?: number;
  /** From being told to stop to having stopped; the grace period cuts it short. */
  stopMs?: number;
  /** Succeeds this long after starting, as a Job's pod does. */
  runMs?: number;
  fault?: "never-starts" | "image-pull" | "never-ready" | "crash-loop";
};

export const BEHAVIOUR_ANNOTATION = "lab/behaviour";

export const behaviourOf = (pod: KubeObject): Behaviour =>
  JSON.parse(pod.metadata.annotations?.[BEHAVIOUR_ANNOTATION] ?? "{}");

export const hasCondition = (object: KubeObject, type: string): boolean =>
  object.status?.conditions?.some((each: KubeObject) => each.type === type && each.status === "True") ?? false;

export const areGatesMet = (pod: KubeObject): boolean =>
  (pod.spec.readinessGates ?? []).every(({ conditionType }: KubeObject) => hasCondition(pod, conditionType));

/** Ready and not on its way out: a Service would send it requests. */
export const isServing = (pod: KubeObject) => hasCondition(pod, "Ready") && !pod.metadata.deletionTimestamp;

export const isFinished = (pod: KubeObject) => ["Succeeded", "Failed"].includes(pod.status?.phase);

export const belongsToNode = (pod: KubeObject): boolean =>
  pod.metadata.annotations?.["kubernetes.io/config.mirror"] !== undefined ||
  pod.metadata.ownerReferences?.some((owner: KubeObject) => owner.controller && owner.kind === "DaemonSet") === true;

export const isWorkload = (pod: KubeObject) => !belongsToNode(pod) && !isFinished(pod);

export type Stage = "creating" | "backing-off" | "ready" | "unready" | "crashing" | "succeeded" | "killed";

/** The status that a real kubelet reports for a pod at this stage. */
export function statusAt(stage: Stage, pod: KubeObject) {
  const now = new Date().toISOString();
  const startedAt = pod.status?.startTime ?? now;
  const exit = (exitCode: number, reason: string) => ({ terminated: { exitCode, reason, startedAt, finishedAt: now } });
  const { phase, ...container } = {
    creating: { phase: "Pending", state: { waiting: { reason: "ContainerCreating" } } },
    "backing-off": { phase: "Pending", state: { waiting: { reason: "ImagePullBackOff" } } },
    ready: { phase: "Running", state: { running: { startedAt } }, started: true, ready: true },
    unready: { phase: "Running", state: { running: { startedAt } }, started: true },
    crashing: {
      phase: "Running",
      state: { waiting: { reason: "CrashLoopBackOff", message: "back-off 2m40s restarting failed container" } },
      lastState: exit(1, "Error"),
      restartCount: 5,
    },
    succeeded: { phase: "Succeeded", state: exit(0, "Completed") },
    killed: { phase: "Failed", state: exit(137, "Error") },
  }[stage];
  const readiness = { status: stage === "ready" ? "True" : "False", lastTransitionTime: now };
  return {
    phase,
    startTime: startedAt,
    conditions: [
      { type: "PodScheduled", status: "True" },
      { type: "Initialized", status: "True" },
      { type: "ContainersReady", ...readiness },
      { type: "Ready", ...readiness, ...(!areGatesMet(pod) && { status: "False" }) },
    ],
    containerStatuses: pod.spec.containers.map(({ name, image }: KubeObject) => ({
      name,
      image,
      imageID: image,
      ready: false,
      started: false,
      restartCount: 0,
      ...container,
    })),
  };
}
