import { CONTROLS, pausedUntilMs } from "../../core/controls/controls.ts";
import { handBackPatch, surgeOf, surgePatch } from "../../core/drain/surge-record.ts";
import type { PodView } from "../../core/model/cluster.ts";
import { nameOf } from "../../core/model/cluster.ts";
import { earliest, MINUTE_MS, SECOND_MS } from "../../core/model/time.ts";
import type { Move, Recovery } from "../../core/verdict/recovery.ts";
import type { LeaderDeps } from "../leader/deps.ts";
import type { Start } from "./joins.ts";

const ASK_AGAIN_MS = 10 * SECOND_MS;
/** By then a watch has shown the eviction. */
const REMEMBER_EVICTION_MS = MINUTE_MS;

/** Moves the pods that a brake has found failing back to the old nodes. */
export class FailedPods {
  readonly #deps: LeaderDeps;
  readonly #start: Start;
  /** By pod uid. */
  readonly #moves = new Map<string, { isEvicted: boolean; untilMs: number }>();

  constructor(start: Start, deps: LeaderDeps) {
    this.#deps = deps;
    this.#start = start;
  }

  readonly isEvicted = ({ uid }: PodView): boolean => !!this.#moves.get(uid)?.isEvicted;

  /** Returns when to plan again. */
  carryOut(recoveries: readonly Recovery[]): number {
    const { lease, nodes, clock } = this.#deps;
    const nowMs = clock.now();
    const timesMs: number[] = [];
    for (const [uid, { untilMs }] of this.#moves) if (nowMs >= untilMs) this.#moves.delete(uid);
    for (const pod of recoveries.flatMap(({ toGiveBack }) => toGiveBack))
      this.#start(`give back ${pod.uid}`, () => this.#giveBack(pod));
    for (const move of recoveries.flatMap(({ toMove }) => toMove)) {
      const { uid, nodeName } = move.pod;
      const resumesAtMs = pausedUntilMs(lease.get(CONTROLS), nodes.named(nodeName)?.instanceId);
      if (nowMs < resumesAtMs) timesMs.push(resumesAtMs);
      if (nowMs < resumesAtMs || this.#moves.has(uid)) continue;
      this.#start(`move ${uid}`, async () => {
        const isEvicted = await this.#moveBack(move);
        this.#moves.set(uid, { isEvicted, untilMs: clock.now() + (isEvicted ? REMEMBER_EVICTION_MS : ASK_AGAIN_MS) });
      });
    }
    return earliest([...timesMs, ...this.#moves.values().map(({ untilMs }) => untilMs)]);
  }

  /** A PDB that is already below its minimum keeps even a failed pod, until a copy on an old node has mended it. */
  async #moveBack({ pod, deployment, isWitness }: Move): Promise<boolean> {
    const { cluster, nodes, clock, report } = this.#deps;
    const tell = (text: string): void =>
      report({ event: "MovedBack", text, pod: nameOf(pod), node: nodes.named(pod.nodeName) });
    // A watch that has gone silent can show a pod as failed long after it has come up.
    if ((await cluster.pod(pod.namespace, pod.name))?.ready) return false;
    const answer = isWitness ? undefined : (await cluster.evict(pod)).kind;
    if (answer === "accepted") tell(`evicted failed pod ${nameOf(pod)}, so that it starts on an old node`);
    if (answer === "accepted" || answer === "gone") return true;
    if (deployment === undefined || !(isWitness || answer === "budget")) return false;
    await cluster.patchPod(pod, surgePatch(pod, deployment, clock.now()));
    const cause = isWitness
      ? `failed pod ${nameOf(pod)} stays for a while, in case it recovers`
      : `a PDB keeps failed pod ${nameOf(pod)}`;
    tell(`${cause}, so it gets a copy on an old node`);
    return false;
  }

  /** Its ReplicaSet then has a pod too many, and removes one that is not Ready. */
  async #giveBack(pod: PodView): Promise<void> {
    const { cluster, clock } = this.#deps;
    const record = surgeOf(pod);
    if (record) await cluster.patchPod(pod, handBackPatch(record, "undone", clock.now()));
  }
}
