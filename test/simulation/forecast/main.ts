import { Command } from "commander";
import { positive, someOf } from "../../bench/options.ts";
import { VARIETIES } from "./fleets.ts";
import { judgeForecasts } from "./judge.ts";

const { seed, runs, only } = new Command("npm run simulate:forecast --")
  .option("--seed <n>", "the first seed", positive, 20_000)
  .option("--runs <n>", "fleets of each variety", positive, 300)
  .option("--only <varieties>", VARIETIES.join(", "), someOf(VARIETIES))
  .parse()
  .opts();

for (const variety of only ?? VARIETIES) {
  const { faults, ...counts } = await judgeForecasts(variety, seed, runs);
  console.log([`${variety}:`, ...faults].join("\n  "));
  console.table(counts);
  if (faults.length > 0 || (variety === "sound" && counts.closePlans < 0.9 * counts.plans)) process.exitCode = 1;
}
