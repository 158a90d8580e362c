import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Contender, type ContenderName, RACERS } from "./contenders/contender.ts";
import { roster } from "./contenders/roster.ts";
import type { Options } from "./options.ts";
import { format } from "./report/format.ts";
import { describeSetting, save, type WorkloadResults } from "./results.ts";
import { Stage } from "./stage/stage.ts";
import { type Sample, Trial } from "./trial.ts";
import type { Workload } from "./workloads/workload.ts";

const say = (text: string) => console.error(`[${process.uptime().toFixed(0).padStart(4)} s] ${text}`);

function headline({ figures, isCapped }: Sample, { columns }: Workload) {
  const shown = columns.filter((name) => name in figures).slice(0, 5);
  return `${isCapped ? "CAPPED " : ""}${shown.map((name) => `${name}=${format(figures[name])}`).join(" ")}`;
}

/** Runs workloads on one stage, with the contenders taking turns. */
export class Runner {
  readonly failures: string[] = [];
  readonly #options: Options;
  readonly #startedAt = new Date().toISOString();
  #stage?: Stage;
  #stageEtcd?: string;

  constructor(options: Options) {
    this.#options = options;
  }

  async measure(workload: Workload): Promise<WorkloadResults> {
    const { contender: chosen, nth, results: folder, runs, scale } = this.#options;
    const setting = { ...describeSetting(scale, this.#etcdFor(workload)), startedAt: this.#startedAt };
    const contenders = roster(nth);
    const names = (workload.contenders ?? RACERS).filter((name) => chosen?.includes(name) ?? true);
    const results: WorkloadResults = {};
    for (let round = 1; round <= runs; round++) {
      for (const name of names) {
        const [contender, samples] = [contenders[name], results[name]?.samples ?? []];
        // The large cluster's cap is minutes long, and a peer that ran into it would spend as long again to say the same.
        const isSettled = workload.backgroundNodes && samples[0]?.isCapped && !name.startsWith("lastcall");
        if (!contender || isSettled) continue;
        const sample = await this.#runOnce(workload, name, contender, round);
        if (!sample) continue;
        results[name] = { setting, samples: [...samples, sample] };
        if (folder) save(folder, workload.name, results);
      }
    }
    return results;
  }

  async close() {
    await this.#stage?.close();
    this.#stage = undefined;
  }

  async #runOnce(workload: Workload, name: ContenderName, contender: Contender, round: number) {
    const label = `${workload.name}.${name}.${round}`;
    const { scale, cap = workload.capSeconds, logs } = this.#options;
    const stage = await this.#stageFor(workload);
    const trial = new Trial(stage, contender, { scale, capSeconds: cap, isPeer: !name.startsWith("lastcall") });
    try {
      const sample = await workload.run(trial);
      say(`${label}: ${headline(sample, workload)}`);
      return sample;
    } catch (error) {
      this.failures.push(label);
      say(`${label}: FAILED: ${(error as Error).stack}`);
    } finally {
      await trial.running?.stop();
      if (logs && trial.running) {
        mkdirSync(logs, { recursive: true });
        writeFileSync(join(logs, `${label}.log`), trial.running.child.stdout + trial.running.child.stderr);
      }
      await (workload.spendsBackground || !stage.lab.plane.isUp ? this.close() : stage.clear());
    }
  }

  #etcdFor({ usesLabEtcd }: Workload) {
    return usesLabEtcd ? undefined : this.#options.etcd;
  }

  async #stageFor(workload: Workload) {
    const { backgroundNodes = 0 } = workload;
    if (this.#stageEtcd !== this.#etcdFor(workload)) await this.close();
    this.#stageEtcd = this.#etcdFor(workload);
    this.#stage ??= await Stage.open(this.#stageEtcd);
    const { background } = this.#stage;
    const nodes = Math.ceil(backgroundNodes * this.#options.scale);
    if (nodes > background.nodeCount) {
      say(`growing the cluster to ${nodes} nodes`);
      await background.growTo(nodes);
      say("grown");
    }
    return this.#stage;
  }
}
