/** `npm run simulate -- --runs N --seed S` */
import { once } from "node:events";
import { availableParallelism } from "node:os";
import { parseArgs } from "node:util";
import { Worker } from "node:worker_threads";
import type { Batch, Outcome } from "./batch.ts";
import { EXCEPTIONS } from "./checker/exceptions.ts";
import { UNSEEN } from "./checker/lag.ts";
import { HOUR } from "./world/clock.ts";

const USAGE = "usage: npm run simulate -- [--builds | --pools] [--runs N] [--seed S] [--path P] [--jobs N]";
/** Fixed, so that a seed gives the same runs on any number of cores. */
const BATCH_RUNS = 500;
const BATCH_SEED_STEP = 100_003;

function readOptions() {
  const { values } = parseArgs({
    options: {
      runs: { type: "string", default: "20000" },
      seed: { type: "string", default: "1" },
      builds: { type: "boolean" },
      pools: { type: "boolean" },
      path: { type: "string" },
      jobs: { type: "string", default: String(availableParallelism()) },
    },
  });
  const [runs, seed, jobs] = [values.runs, values.seed, values.jobs].map((text) =>
    Number(text.replaceAll(/[,_]/g, "")),
  );
  if (!Number.isInteger(runs) || runs < 1) throw new Error("--runs takes a whole number above zero");
  if (!Number.isInteger(jobs) || jobs < 1) throw new Error("--jobs takes a whole number above zero");
  if (!Number.isInteger(seed)) throw new Error("--seed takes a whole number");
  return { runs, seed, jobs, path: values.path, builds: values.builds, pools: values.pools };
}

function batchesOf({ runs, seed, path, builds, pools }: Batch): Batch[] {
  if (path !== undefined) return [{ runs: 1, seed, path, builds, pools }];
  return Array.from({ length: Math.ceil(runs / BATCH_RUNS) }, (_, index) => ({
    runs: Math.min(BATCH_RUNS, runs - index * BATCH_RUNS),
    seed: seed + index * BATCH_SEED_STEP,
    builds,
    pools,
  }));
}

let options: ReturnType<typeof readOptions>;
try {
  options = readOptions();
} catch (error) {
  console.error(`${(error as Error).message}\n${USAGE}`);
  process.exit(2);
}

const batches = batchesOf(options);
const allowances = [...EXCEPTIONS.map((name) => `exception: ${name}`), ...UNSEEN.map((name) => `lag: ${name}`)];
const totals = { runs: 0, virtualMs: 0, tally: new Map(allowances.map((what) => [what, 0])) };
const failures: string[] = [];

async function work() {
  const worker = new Worker(new URL("./batch.ts", import.meta.url));
  for (let batch = batches.shift(); batch !== undefined && failures.length === 0; batch = batches.shift()) {
    worker.postMessage(batch);
    const [{ virtualMs, tally, failure }]: Outcome[] = await once(worker, "message");
    if (failure !== undefined) {
      failures.push(failure);
      break;
    }
    totals.runs += batch.runs;
    totals.virtualMs += virtualMs;
    for (const [what, count] of tally) totals.tally.set(what, (totals.tally.get(what) ?? 0) + count);
    console.error(`${totals.runs} runs`);
  }
  await worker.terminate();
}

await Promise.all(Array.from({ length: Math.min(options.jobs, batches.length) }, work));
if (failures.length > 0) {
  console.log(failures[0]);
  process.exitCode = 1;
} else {
  console.log(`${totals.runs} runs from seed ${options.seed} kept every promise, in ${Math.round(process.uptime())} s`);
  console.log(`${String(Math.round(totals.virtualMs / HOUR)).padStart(8)} virtual hours`);
  for (const [what, count] of [...totals.tally].sort()) console.log(`${String(count).padStart(8)} ${what}`);
}
