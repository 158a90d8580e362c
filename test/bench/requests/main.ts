import { join } from "node:path";
import { Command } from "commander";
import { build, PROJECT_ROOT } from "../../lab/controller.ts";
import { bakeMachineImage } from "../../lab/real/machine-image.ts";
import { createBridge } from "../../lab/real/network.ts";
import { type Install, lastcallFromChart, outsideTheCluster } from "../../real/support/drainers.ts";
import { NODE_SCENARIOS, ownRollout, type Scenario } from "../../real/support/scenarios.ts";
import { Site } from "../../real/support/site.ts";
import { kubectl, nth } from "../contenders/peers.ts";
import { positive, program, someOf } from "../options.ts";
import { replaceSection } from "../report/write.ts";
import { describeSetting } from "../results.ts";
import { DRAINERS, type DrainerName, loadRuns, type Run, saveRuns } from "./runs.ts";
import { byApp, byScenario, settingsOf } from "./tables.ts";

type Options = { only?: string[]; contender?: DrainerName[]; nth?: string; runs: number; write?: boolean };

const SCENARIOS = [ownRollout, ...NODE_SCENARIOS];
const scenarioNames = SCENARIOS.map(({ name }) => name);
const drainerNames = Object.keys(DRAINERS);

const command = new Command("npm run bench:requests --")
  .option("--only <scenarios>", scenarioNames.join(", "), someOf(scenarioNames))
  .option("--contender <names>", drainerNames.join(", "), someOf(drainerNames))
  .option("--nth <path>", "the aws-node-termination-handler binary; without it NTH is left out", program)
  .option("--runs <n>", "runs of each contender", positive, 1)
  .option("--write", "run nothing; redraw the tables in the README and docs/ from the results")
  .parse();
const options = command.opts<Options>();

async function measure(machineImage: string, scenario: Scenario, install: Install): Promise<Run> {
  const site = await Site.open(machineImage);
  try {
    const drainer = await install(site);
    const streams = await site.countRequestsDuring(() => scenario.play(site, drainer));
    const counts = streams.map(({ failures, ...stream }) => ({ ...stream, failed: failures.length }));
    return { setting, streams: counts };
  } finally {
    await site.real.close();
  }
}

async function measureAll() {
  if (!options.nth && options.contender?.includes("nth"))
    command.error("error: to run NTH, give its binary with --nth PATH");
  if (!options.nth)
    console.log("aws-node-termination-handler is LEFT OUT of this run. Give its binary with --nth PATH.\n");
  const installs: Partial<Record<DrainerName, Install>> = {
    lastcall: lastcallFromChart,
    kubectl: outsideTheCluster(kubectl(10)),
    ...(options.nth && { nth: outsideTheCluster(nth(options.nth)) }),
  };
  createBridge();
  const [machineImage] = await Promise.all([bakeMachineImage(), build()]);
  for (const scenario of SCENARIOS.filter(({ name }) => options.only?.includes(name) ?? true)) {
    // No node leaves in a rolling update, so one drainer stands for all.
    const names = scenario === ownRollout ? ["lastcall"] : Object.keys(installs);
    for (const name of names.filter((each: DrainerName) => options.contender?.includes(each) ?? true)) {
      const runs: Run[] = [];
      while (runs.length < options.runs) {
        runs.push(await measure(machineImage, scenario, installs[name]));
        saveRuns(scenario.name, name as DrainerName, runs);
        const failed = runs.at(-1).streams.reduce((sum, stream) => sum + stream.failed, 0);
        console.error(`[${process.uptime().toFixed(0).padStart(4)} s] ${scenario.name}, ${name}: ${failed} failed`);
      }
    }
  }
}

const setting = describeSetting(1);
if (!options.write) await measureAll();
const results = loadRuns();
const tables = [byApp(results), byScenario(results), settingsOf(results)].join("\n\n");
if (options.write) {
  replaceSection(join(PROJECT_ROOT, "README.md"), "requests", byApp(results));
  replaceSection(join(PROJECT_ROOT, "docs/performance.md"), "requests", tables);
}
console.log(tables);
process.exit(0);
