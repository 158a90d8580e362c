/** Whether the apps that the departed nodes ran are whole again. */
import { asksForBestEffort, isBestEffortNamespace } from "../drain/annotations.ts";
import { type App, appOf, appText } from "../drain/apps/app.ts";
import { movedApp, movedAppsOf } from "../drain/apps/moves.ts";
import { isCreatedSince } from "../drain/apps/pod-state.ts";
import { type Shortage, shortageOf, standingOf } from "../drain/apps/standing.ts";
import { lookupHold } from "../drain/hold.ts";
import { OPEN_OUTLOOK } from "../drain/outlook.ts";
import { isWorkload } from "../drain/verdict.ts";
import { type PlanContext, UNSTARTED_DRAIN } from "../drain/view.ts";
import { appNameOf } from "../history/tally.ts";
import type { NodeView, PodView } from "../model/cluster.ts";
import type { Policy } from "../model/policy.ts";
import type { Ask, Looked } from "../model/queries.ts";
import { timingMs } from "../model/timings.ts";
import type { Departed } from "./departed.ts";

export interface MovedAppStanding {
  /** Such as `Deployment shop/web`. */
  name: string;
  available: number;
  replicas: number;
  /** The last node that it was moved off. */
  from: Departed;
  down: readonly PodView[];
  /** Undefined if it is whole. */
  shortage: Shortage | undefined;
}

export interface AppFacts {
  departed: readonly Departed[];
  nodes: readonly NodeView[];
  policy: Policy;
  nowMs: number;
}

type Lead = [app: Looked<App | undefined>, from: Departed];

function listed(pods: Looked<readonly PodView[]>): readonly PodView[] {
  return typeof pods === "object" ? pods.filter((pod) => isWorkload(pod) && !asksForBestEffort(pod)) : [];
}

/** `departed` is oldest first. */
function namedInHistory(departed: readonly Departed[], ask: Ask): Lead[] {
  const from = new Map(departed.flatMap((left) => left.appNames.map((name) => [name, left] as const)));
  const namespaces = new Set([...from.keys()].map((name) => name.slice(0, name.indexOf("/"))));
  return [...namespaces]
    .flatMap((namespace) => listed(ask("pods", { on: "labels", namespace, selector: [] })))
    .flatMap((pod): Lead[] => {
      const left = from.get(appNameOf(pod) ?? "");
      return left ? [[appOf(pod, ask), left]] : [];
    });
}

/** With no record of a node's apps, a pod that is down counts if it is still on the node, or was created as the node left. */
function inferred({ departed, nodes, policy }: AppFacts, ask: Ask): Lead[] {
  const unknown = departed.filter(({ areAppsKnown }) => !areAppsKnown);
  if (unknown.length === 0) return [];
  const instanceOf = new Map(nodes.map(({ name, instanceId }) => [name, instanceId]));
  const down = listed(ask("pods", { on: "any-node" })).filter(({ ready }) => !ready);
  return down.flatMap((pod): Lead[] => {
    const left = unknown.findLast(
      ({ instanceId, startedAtMs, lastSeenAtMs }) =>
        instanceOf.get(pod.nodeName ?? "") === instanceId ||
        (isCreatedSince(startedAtMs, pod) && pod.createdAtMs <= lastSeenAtMs + timingMs("routine", policy)),
    );
    return left ? [[appOf(pod, ask), left]] : [];
  });
}

/** Only what `ask` has answered is judged, so the caller has to read until nothing is pending, and fail if a read does. */
export function movedAppStandings(facts: AppFacts, ask: Ask): MovedAppStanding[] {
  const { policy, nowMs } = facts;
  const departed = facts.departed.toSorted((a, b) => a.startedAtMs - b.startedAtMs);
  const leads = [
    ...inferred({ ...facts, departed }, ask),
    ...namedInHistory(departed, ask),
    ...departed.flatMap((left) => left.moves.map((moved): Lead => [movedApp(moved, ask), left])),
  ];
  const apps = new Map(leads.flatMap(([app, from]) => (typeof app === "object" ? [[app.uid, { app, from }]] : [])));
  const view = {
    ...UNSTARTED_DRAIN,
    ...{ node: { annotations: {} } as NodeView, pods: [], workload: [] },
    moved: movedAppsOf(departed.flatMap(({ moves }) => moves)),
    // An autoscaler or another ASG may be adding a node, so a Pending pod gets all of --room-timeout.
    outlook: { ...OPEN_OUTLOOK, capacityComing: true },
  };
  return [...apps.values()].flatMap(({ app, from }): MovedAppStanding[] => {
    const context: PlanContext = {
      view: { ...view, drainStartedAtMs: from.startedAtMs },
      ...{ policy, nowMs, ask, prefetch: () => undefined, note: () => undefined },
      awaitAnswer: (subject, pod) => lookupHold(subject, pod, "deadline"),
    };
    const standing = standingOf(app, context);
    const { available, replicas, down } = standing;
    const isShort = available.length < replicas;
    if (isShort && isBestEffortNamespace(app.namespace, ask) === true) return [];
    const shortage = isShort ? shortageOf(app, standing, context) : undefined;
    return [{ name: appText(app), available: available.length, replicas, from, down, shortage }];
  });
}
