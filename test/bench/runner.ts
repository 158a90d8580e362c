import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CONTENDER_NAMES, type Contender } from "./contenders/contender.ts";
import { roster } from "./contenders/roster.ts";
import type { Options } from "./options.ts";
import { format } from "./report/format.ts";
import { describeSetting, type Setting, save, type WorkloadResults } from "./results.ts";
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
  readonly #setting: Setting;
  #stage?: Stage;

  constructor(options: Options) {
    this.#options = options;
    this.#setting = describeSetting(options.scale, options.etcd);
  }

  async measure(workload: Workload): Promise<WorkloadResults> {
    const { contender: chosen, nth, results: folder, runs } = this.#options;
    const contenders = roster(nth);
    const names = (workload.contenders ?? CONTENDER_NAMES).filter((name) => chosen?.includes(name) ?? true);
    const results: WorkloadResults = {};
    for (let round = 1; round <= runs; round++) {
      for (const name of names) {
        const [contender, samples] = [contenders[name], results[name]?.samples ?? []];
        // The large cluster's cap is minutes long, and a peer that ran into it would spend as long again to say the same.
        const isSettled = workload.backdropNodes && samples[0]?.isCapped && !name.startsWith("lastcall");
        if (!contender || isSettled) continue;
        const sample = await this.#runOnce(workload, contender, `${workload.name}.${name}.${round}`);
        if (!sample) continue;
        results[name] = { setting: this.#setting, samples: [...samples, sample] };
        if (folder) save(folder, workload.name, results);
      }
    }
    return results;
  }

  async close() {
    await this.#stage?.close();
    this.#stage = undefined;
  }

  async #runOnce(workload: Workload, contender: Contender, label: string) {
    const { scale, cap = workload.capSeconds, logs } = this.#options;
    const stage = await this.#stageFor(workload);
    const trial = new Trial(stage, contender, { scale, capSeconds: cap });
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
      await (workload.spendsBackdrop || !stage.lab.plane.isUp ? this.close() : stage.clear());
    }
  }

  async #stageFor({ backdropNodes = 0 }: Workload) {
    this.#stage ??= await Stage.open(this.#options.etcd);
    const { backdrop } = this.#stage;
    const nodes = Math.ceil(backdropNodes * this.#options.scale);
    if (nodes > backdrop.nodeCount) {
      say(`growing the cluster to ${nodes} nodes`);
      await backdrop.growTo(nodes);
      say("grown");
    }
    return this.#stage;
  }
}
