import { reportFailure } from "../../cache/loop.ts";
import { type App, appText, asOwner } from "../../core/drain/apps/app.ts";
import { movedApp } from "../../core/drain/apps/moves.ts";
import type { Moved } from "../../core/drain/record.ts";
import { ownerOf } from "../../core/drain/surge-record.ts";
import type { PodView } from "../../core/model/cluster.ts";
import type { AppObject, Report } from "../../core/model/reports.ts";
import type { Selector } from "../../core/model/scheduling.ts";
import { HOUR_MS, MINUTE_MS, SECOND_MS } from "../../core/model/time.ts";
import { Reconciler } from "../../runtime/reconciler.ts";
import type { LeaderDeps } from "../leader/deps.ts";
import type { Origin, Summaries } from "./summaries.ts";

/** Kubernetes keeps an Event for an hour, so what still holds is said again a little sooner. */
const TELL_AGAIN_MS = 50 * MINUTE_MS;
/** An app that stays below its limit for longer, with none of its nodes leaving, has a trouble of its own. */
const LONGEST_RECOVERY_MS = HOUR_MS;
const COUNT_EVERY_MS = 10 * SECOND_MS;
/** A look costs as much as the app is large. */
const GAP_MS_PER_POD = 0.5;
/** Each app that is watched between its moves costs a connection to the API server, and the memory of its pods. */
const MOST_RESTING = { apps: 200, pods: 5000 };

interface Followed {
  ref: Moved;
  object: AppObject;
  keeps: number;
  /** So that scaling down does not count as a fall. */
  mostDown: number;
  /** The leaving instances that have lost a pod of it, and their ASGs, which outlast them. */
  instanceIds: Set<string>;
  origins: Map<string, Origin>;
  /** Pods that were left on a released node look Ready for a minute more. */
  lostUids: Set<string>;
  untilMs: number;
  /** As of the last look. */
  last: { ready: number; replicas: number; atMs: number; isBelow: boolean } | undefined;
  /** Set once it has been within its limit with none of its nodes leaving, until its next move. */
  rest: Rest | undefined;
  wake(): void;
}

interface Rest {
  selector: Selector;
  pods: number;
  /** While as many of the selected pods serve, nothing else need be read. Undefined once fewer have. */
  serving: number | undefined;
}

export interface Loss {
  pod: PodView;
  app: App;
  replicas: number;
  /** What its limit keeps. It costs a search for room, so it is asked only when the answer could matter. */
  keeps(): number;
  /** No exception was needed, so whatever is left is within its limit. */
  isWithinLimit: boolean;
  instanceId: string;
  origin: Origin;
}

export function objectOf({ kind, name, uid }: Pick<App, "kind" | "name" | "uid">, namespace: string): AppObject {
  return { kind, name, uid, namespace };
}

/** Follows each app that a drain moves until it is within its limit and its rollout is forgotten, and tells its team. */
export class AppWatch {
  readonly #deps: LeaderDeps;
  readonly #summaries: Summaries;
  readonly #isEvicted: (pod: PodView) => boolean;
  readonly #reconciler: Reconciler<string>;
  /** By uid. */
  readonly #followed = new Map<string, Followed>();
  readonly #resting = new Set<Rest>();
  /** By what was said of which app, oldest first. */
  readonly #toldAtMs = new Map<string, number>();

  constructor(summaries: Summaries, isEvicted: (pod: PodView) => boolean, deps: LeaderDeps) {
    this.#deps = deps;
    this.#summaries = summaries;
    this.#isEvicted = isEvicted;
    this.#reconciler = new Reconciler(deps, {
      reconcile: (uid) => this.#reconcile(uid),
      onError: (_, error, failures) => reportFailure(deps, error, failures),
    });
  }

  /** Returns how many of its replicas are Ready without the pod. */
  noteLoss({ pod, app, replicas, keeps, isWithinLimit, instanceId, origin }: Loss): number {
    const known = this.#followed.get(app.uid);
    const followed = known ?? this.#follow(pod, app);
    this.#endRest(followed);
    followed.lostUids.add(pod.uid);
    const ready = this.#readyIn(app, replicas, followed);
    if (ready < followed.keeps)
      followed.keeps = Math.min(followed.keeps, keeps(), isWithinLimit && pod.ready ? ready : Infinity);
    followed.mostDown = Math.max(followed.mostDown, replicas - followed.keeps);
    followed.instanceIds.add(instanceId);
    followed.origins.set(`${origin.cause} ${origin.group}`, origin);
    this.#count(followed, ready, replicas);
    this.#reconciler.enqueue(app.uid);
    return ready;
  }

  noteDeparted(instanceId: string, uids: Iterable<string>): void {
    for (const uid of uids) {
      const followed = this.#followed.get(uid);
      if (!followed?.instanceIds.delete(instanceId)) continue;
      followed.untilMs = this.#deps.clock.now() + LONGEST_RECOVERY_MS;
      this.#reconciler.enqueue(uid);
    }
  }

  /** Says it unless it was said lately, and returns when it may be said again. */
  tell(report: Report & { object: AppObject }): number {
    const nowMs = this.#deps.clock.now();
    for (const [key, atMs] of this.#toldAtMs) {
      if (nowMs < atMs + TELL_AGAIN_MS) break;
      this.#toldAtMs.delete(key);
    }
    const key = `${report.event} ${report.blocker} ${report.object.uid}`;
    if (!this.#toldAtMs.has(key)) {
      this.#toldAtMs.set(key, nowMs);
      this.#deps.report({ ...report, app: appText(report.object) });
    }
    return (this.#toldAtMs.get(key) ?? nowMs) + TELL_AGAIN_MS;
  }

  #follow(pod: PodView, app: App): Followed {
    const { namespace, uid, deployment, replicas } = app;
    const ref = { namespace, owner: ownerOf(pod) ?? asOwner(app), pods: 0, deployment: deployment && asOwner(app) };
    const followed: Followed = {
      ref: replicas === undefined ? { ...ref, isCounted: true } : ref,
      ...{ object: objectOf(app, namespace), keeps: Infinity, mostDown: 0, untilMs: Infinity, last: undefined },
      ...{ instanceIds: new Set(), origins: new Map(), lostUids: new Set(), rest: undefined },
      wake: () => this.#reconciler.enqueue(uid, this.#deps.clock.now() + Math.floor(app.pods.length * GAP_MS_PER_POD)),
    };
    this.#followed.set(uid, followed);
    return followed;
  }

  #readyIn({ pods }: Pick<App, "pods">, replicas: number, { lostUids }: Followed): number {
    const serves = (pod: PodView): boolean =>
      pod.ready && !pod.stopping && !lostUids.has(pod.uid) && !this.#isEvicted(pod);
    return Math.min(replicas, pods.filter(serves).length);
  }

  #count(followed: Followed, ready: number, replicas: number, isLastLook = false): void {
    const { object, last, rest } = followed;
    const origins = [...followed.origins.values()];
    const nowMs = this.#deps.clock.now();
    const keeps = Math.max(0, Math.min(followed.keeps, replicas - followed.mostDown));
    const isBelow = ready < keeps && !isLastLook;
    const belowSeconds = last?.isBelow ? (nowMs - last.atMs) / SECOND_MS : 0;
    followed.last = { ready, replicas, isBelow, atMs: nowMs };
    this.#summaries.noteApp(origins, appText(object), [ready, replicas, keeps, belowSeconds], isBelow);
    const text = `${ready} of its ${replicas} replicas are Ready while nodes are leaving, and its limit keeps ${keeps}; lastcall history --app ${object.namespace}/${object.name} says more`;
    if (isBelow && (!rest || this.#summaries.stageOf(origins) === "open"))
      this.tell({ event: "BelowLimit", text, object });
  }

  #endRest(followed: Followed): void {
    if (followed.rest) this.#resting.delete(followed.rest);
    followed.rest = undefined;
  }

  #rest(followed: Followed, { selector, pods: { length: pods } }: App): Rest | undefined {
    this.#endRest(followed);
    const allPods = this.#resting.values().reduce((sum, rest) => sum + rest.pods, pods);
    if (this.#resting.size >= MOST_RESTING.apps || allPods > MOST_RESTING.pods) return undefined;
    followed.rest = { selector, pods, serving: 0 };
    this.#resting.add(followed.rest);
    return followed.rest;
  }

  #staysAtRest(followed: Followed, rest: Rest): boolean {
    if (rest.serving === undefined) return false;
    const query = { on: "labels", namespace: followed.object.namespace, selector: rest.selector } as const;
    const pods = this.#deps.cache.decide(followed.wake, (ask) => ask("pods", query));
    const serving = typeof pods === "string" ? rest.serving : this.#readyIn({ pods }, Infinity, followed);
    rest.serving = serving < rest.serving ? undefined : serving;
    return rest.serving !== undefined;
  }

  #reconcile(uid: string): number | undefined {
    const { cache, clock } = this.#deps;
    const followed = this.#followed.get(uid);
    if (followed?.last === undefined) return undefined;
    const { last, instanceIds, untilMs } = followed;
    const origins = [...followed.origins.values()];
    const isInRollout = this.#summaries.stageOf(origins) !== "forgotten";
    const nextLookAtMs = isInRollout ? clock.now() + MINUTE_MS : undefined;
    if (isInRollout && followed.rest && this.#staysAtRest(followed, followed.rest)) return nextLookAtMs;

    const app = cache.decide(followed.wake, (ask) => movedApp(followed.ref, ask));
    // While its pods cannot be read, it is taken to be as it was.
    const replicas = (typeof app === "object" ? app.replicas : undefined) ?? last.replicas;
    const ready = typeof app === "object" ? this.#readyIn(app, replicas, followed) : last.ready;
    const isGivenUp = app === undefined || (instanceIds.size === 0 && !isInRollout && clock.now() >= untilMs);
    const isNews = last.isBelow || ready !== last.ready || replicas !== last.replicas;
    if (isNews && (replicas > 0 || last.isBelow)) this.#count(followed, ready, replicas, isGivenUp);
    if (followed.last.isBelow) return clock.now() + COUNT_EVERY_MS;
    if (instanceIds.size > 0 && !isGivenUp) return undefined;
    if (isInRollout && app !== undefined) {
      if (typeof app === "string") return nextLookAtMs;
      const rest = this.#rest(followed, app);
      if (rest && this.#staysAtRest(followed, rest)) return nextLookAtMs;
      this.#summaries.noteGap(origins);
    }
    this.#endRest(followed);
    cache.need(followed.wake, []);
    this.#followed.delete(uid);
    return undefined;
  }
}
