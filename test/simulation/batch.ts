/** A worker thread of `npm run simulate`: it plays each batch of runs that it is sent, and answers with the outcome. */
import { parentPort } from "node:worker_threads";
import { type Exploration, explore } from "./explore.ts";
import { Breach } from "./simulation.ts";

export type Batch = Pick<Exploration, "runs" | "seed" | "path" | "builds" | "pools">;

export interface Outcome {
  virtualMs: number;
  tally: Map<string, number>;
  /** The shrunk trace of a breach, with its seed and path. */
  failure?: string;
}

async function playBatch(batch: Batch): Promise<Outcome> {
  const outcome = { virtualMs: 0, tally: new Map<string, number>() };
  const add = (what: string, count = 1) => outcome.tally.set(what, (outcome.tally.get(what) ?? 0) + count);
  try {
    await explore({
      ...batch,
      onRun({ world, facts, closedHooks, tally }) {
        outcome.virtualMs += world.clock.now() - world.clock.startMs;
        add("replicas killed or stopped", world.replicas.filter(({ state }) => state === "dead").length);
        for (const hook of closedHooks)
          if (facts.isOurHook(hook.groupName, hook.hookName)) add(`hooks: ${hook.outcome}`);
        for (const [what, count] of tally) add(what, count);
      },
    });
    return outcome;
  } catch (error) {
    const { cause, message } = error as Error;
    if (!(cause instanceof Breach)) throw error;
    return { ...outcome, failure: [...cause.trace, "", message, "", cause.message].join("\n") };
  }
}

parentPort?.on("message", async (batch: Batch) => parentPort?.postMessage(await playBatch(batch)));
