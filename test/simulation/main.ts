/** `npm run simulate -- --runs N --seed S` */
import { parseArgs } from "node:util";
import { explore } from "./explore.ts";
import { Breach } from "./simulation.ts";
import { HOUR } from "./world/clock.ts";

const USAGE = "usage: npm run simulate -- [--runs N] [--seed S] [--path P]";

function readOptions() {
  const { values } = parseArgs({
    options: {
      runs: { type: "string", default: "20000" },
      seed: { type: "string", default: "1" },
      path: { type: "string" },
    },
  });
  const [runs, seed] = [values.runs, values.seed].map((text) => Number(text.replaceAll(/[,_]/g, "")));
  if (!Number.isInteger(runs) || runs < 1) throw new Error("--runs takes a whole number above zero");
  if (!Number.isInteger(seed)) throw new Error("--seed takes a whole number");
  return { runs, seed, path: values.path };
}

let options: ReturnType<typeof readOptions>;
try {
  options = readOptions();
} catch (error) {
  console.error(`${(error as Error).message}\n${USAGE}`);
  process.exit(2);
}

const totals = { runs: 0, virtualMs: 0, restarts: 0 };
const outcomes = new Map<string, number>();
try {
  await explore({
    ...options,
    onRun({ world, facts, closedHooks }) {
      totals.virtualMs += world.clock.now() - world.clock.startMs;
      totals.restarts += world.replicas.filter(({ state }) => state === "dead").length;
      for (const { groupName, hookName, outcome } of closedHooks) {
        if (facts.isOurHook(groupName, hookName)) outcomes.set(outcome, (outcomes.get(outcome) ?? 0) + 1);
      }
      if (++totals.runs % 1000 === 0) console.error(`${totals.runs} runs`);
    },
  });
  console.log(`${totals.runs} runs from seed ${options.seed} kept every promise, in ${Math.round(process.uptime())} s`);
  console.log(`${Math.round(totals.virtualMs / HOUR)} virtual hours; ${totals.restarts} replicas killed or stopped`);
  for (const [outcome, count] of [...outcomes].sort()) console.log(`${String(count).padStart(8)} hooks: ${outcome}`);
} catch (error) {
  const { cause, message } = error as Error;
  if (!(cause instanceof Breach)) throw error;
  console.log([...cause.trace, "", message, "", cause.message].join("\n"));
  process.exitCode = 1;
}
