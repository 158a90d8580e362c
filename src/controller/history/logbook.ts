import { appOf, appText, ownerText } from "../../core/drain/apps/app.ts";
import { fewestAvailable } from "../../core/drain/apps/limits.ts";
import { contextToAsk } from "../../core/drain/planner.ts";
import { type DepartureRecord, type Phase, type Progress, recordOf } from "../../core/drain/record.ts";
import { termsOf } from "../../core/drain/rules/app-limit.ts";
import { ownerOf } from "../../core/drain/surge-record.ts";
import type { DrainTrigger } from "../../core/drain/trigger.ts";
import type { DepartureView } from "../../core/drain/view.ts";
import { causeOfDeparture } from "../../core/history/cause.ts";
import type { Tally } from "../../core/history/tally.ts";
import { appNameOf, withLowest } from "../../core/history/tally.ts";
import type { Blocker } from "../../core/model/blockers.ts";
import { type NodeView, nameOf, type PodView } from "../../core/model/cluster.ts";
import { type Ask, inquire } from "../../core/model/queries.ts";
import type { AppObject, EventName, Report } from "../../core/model/reports.ts";
import { earliest, SECOND_MS } from "../../core/model/time.ts";
import type { DrainDeps } from "../drain/deps.ts";
import { objectOf } from "./app-watch.ts";
import type { Origin } from "./summaries.ts";

/** Keeps the tally of one departure. */
export class Logbook {
  readonly #instanceId: string;
  readonly #deps: DrainDeps;
  #tally: Tally | undefined;
  #waits: { kinds: ReadonlySet<string>; sinceMs: number } = { kinds: new Set(), sinceMs: 0 };
  #published: { along: Progress | undefined; tally: Tally | undefined };
  #groupName: string | undefined;
  readonly #appUids = new Set<string>();
  /** One exception is reported for each pod and each hold, and a summary counts nodes. */
  readonly #excepted = new Set<string>();

  constructor(instanceId: string, record: DepartureRecord | undefined, deps: DrainDeps) {
    this.#instanceId = instanceId;
    this.#deps = deps;
    this.#tally = record?.tally;
    this.#published = { along: record?.progress, tally: record?.tally };
  }

  /** What the Node's record should say. It changes only when `progress` does, and so costs no write of its own. */
  publishedAlong(progress: Progress | undefined): Tally | undefined {
    if (progress !== this.#published.along)
      this.#published = { along: progress, tally: this.#tally && inWholeSeconds(this.#tally) };
    return this.#published.tally;
  }

  notePlan(trigger: DrainTrigger, phase: Phase, blockers: readonly Blocker[]): void {
    const { inventory, clock } = this.#deps;
    if (this.#tally === undefined && phase === "scheduled" && trigger.cause !== "hook") return;
    this.#groupName ??= inventory.instance(this.#instanceId)?.groupName;
    const refresh = inventory.group(this.#groupName)?.refresh;
    const [rollout] = this.#deps.verdicts.rollouts.taking(this.#instanceId);
    const isReplaced = (): boolean => this.#deps.isShort(this.#groupName);
    const cause = causeOfDeparture(this.#tally?.cause, { trigger, rollout, refresh, isReplaced });
    const tally = this.#tally ?? {
      since: trigger.startedAtMs,
      podsMoved: 0,
      lowest: {},
      waitedSeconds: {},
      exceptions: [],
    };
    const waitedSeconds: Tally["waitedSeconds"] = { ...tally.waitedSeconds };
    for (const kind of this.#waits.kinds)
      waitedSeconds[kind] = (waitedSeconds[kind] ?? 0) + (clock.now() - this.#waits.sinceMs) / SECOND_MS;
    this.#waits = { kinds: new Set(blockers.map(({ kind }) => kind)), sinceMs: clock.now() };
    this.#tally = { ...tally, cause, waitedSeconds };
  }

  /** The teams of the apps that hold the node are told so. Returns when to tell them again. */
  tellOfHolds(blockers: readonly Blocker[], view: DepartureView): number {
    const { apps, cache } = this.#deps;
    const held = blockers.filter(({ advice, app }) => advice && app);
    if (held.length === 0) return Infinity;
    const objects = objectsOn(view, inquire(cache).ask);
    return earliest(
      held.map(({ kind, text, app = "", advice }) => {
        const object = objects.get(app);
        const told = `it holds node ${view.node?.name}, which is leaving: ${text}; ${advice}`;
        return object && apps.tell({ event: "HoldingNode", text: told, blocker: kind, object });
      }),
    );
  }

  noteReport({ event, exception, app, pod: podName, node }: Report, viewOf: () => DepartureView): void {
    const name = exception ?? EXCEPTIONAL_EVENTS[event];
    if (this.#tally === undefined || name === undefined) return;
    this.#tally = { ...this.#tally, exceptions: [...new Set([...this.#tally.exceptions, name])] };
    const view = viewOf();
    const pod = view.pods?.find((each) => nameOf(each) === podName);
    const own = pod && appOf(pod, inquire(this.#deps.cache).ask);
    const subject = typeof own === "object" ? appText(own) : (app ?? (pod && ownerText(pod)));
    if (!this.#excepted.has(`${name} ${subject}`))
      this.#deps.summaries.noteException(this.#origin, { exception: name, app: subject, node: node?.name });
    this.#excepted.add(`${name} ${subject}`);
    // Such a pod goes down with the node.
    if (event === "ReleaseException" && pod?.ready && !pod.stopping) this.#noteLoss(pod, false, () => view);
  }

  noteMoved(pod: PodView, isWithinLimit: boolean, viewOf: () => DepartureView): void {
    if (this.#tally === undefined) return;
    this.#tally = { ...this.#tally, podsMoved: this.#tally.podsMoved + 1 };
    this.#deps.summaries.notePod(this.#origin);
    this.#noteLoss(pod, isWithinLimit, viewOf);
  }

  close(trigger: DrainTrigger, node: NodeView | undefined): void {
    this.notePlan(trigger, "scheduled", []);
    this.#deps.apps.noteDeparted(this.#instanceId, this.#appUids);
    if (this.#tally)
      this.#deps.history.noteDeparture(this.#instanceId, this.#groupName, node, inWholeSeconds(this.#tally));
  }

  get #origin(): Origin {
    return { group: this.#groupName, cause: this.#tally?.cause ?? "" };
  }

  /** From what the drain has read for its own sake. A PDB's figures would count copies, and other apps' pods. */
  #noteLoss(pod: PodView, isWithinLimit: boolean, viewOf: () => DepartureView): void {
    const { cache, moves, apps, nodes, policy, clock } = this.#deps;
    const { ask } = inquire(cache);
    const [name, app, tally] = [appNameOf(pod), appOf(pod, ask), this.#tally];
    if (typeof app !== "object" || name === undefined || tally === undefined) return;
    const others = app.pods.filter(({ uid, stopping }) => uid !== pod.uid && !stopping);
    const replicas = app.replicas ?? (moves.all.podsOf(app.uid) || others.length + 1);
    const keeps = (): number => {
      const context = contextToAsk(viewOf(), ask, policy, clock.now());
      return (context && termsOf(pod, app, context)?.keeps) ?? fewestAvailable(app, replicas, false);
    };
    const instanceId = this.#instanceId;
    const ready = apps.noteLoss({ pod, app, replicas, keeps, isWithinLimit, instanceId, origin: this.#origin });
    this.#appUids.add(app.uid);
    this.#tally = { ...tally, lowest: withLowest(tally.lowest, name, ready, replicas) };
    const text = `its pods are moving off nodes that are leaving (${tally.cause}), beginning with ${pod.name} on ${nodes.of(instanceId)?.name}`;
    apps.tell({ event: "PodsMoving", text, object: objectOf(app, app.namespace) });
  }
}

/** What a blocker can name, by each name that it may use: the apps of the node's pods, and those that it has lost. */
function objectsOn({ node, pods = [] }: DepartureView, ask: Ask): Map<string, AppObject> {
  const ofPods = pods.flatMap((pod): [string, AppObject][] => {
    const app = pod.owner?.kind === "DaemonSet" ? undefined : appOf(pod, ask);
    const owner = typeof app === "object" ? app : (ownerOf(pod) ?? { ...pod, kind: "Pod" });
    const object = objectOf(owner, pod.namespace);
    return [ownerText(pod), appText(object)].map((text) => [text, object]);
  });
  const ofMoves = ((node && recordOf(node)?.moves) ?? []).map(({ namespace, owner, deployment }) =>
    objectOf(deployment ?? owner, namespace),
  );
  return new Map([...ofMoves.map((object) => [appText(object), object] as const), ...ofPods]);
}

const EXCEPTIONAL_EVENTS: Partial<Record<EventName, string>> = {
  ForcedDeletion: "forced-deletion",
  HookEndedEarly: "hook-ended-early",
  Retained: "retained",
};

function inWholeSeconds(tally: Tally): Tally {
  const waits = Object.entries(tally.waitedSeconds).filter(([, seconds]) => seconds >= 1);
  return { ...tally, waitedSeconds: Object.fromEntries(waits.map(([kind, seconds]) => [kind, Math.round(seconds)])) };
}
