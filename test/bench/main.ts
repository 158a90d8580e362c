import { join } from "node:path";
import { build, PROJECT_ROOT } from "../lab/controller.ts";
import { parseOptions } from "./options.ts";
import { targetTable, workloadTable } from "./report/tables.ts";
import { writeDocs } from "./report/write.ts";
import { load, type Results } from "./results.ts";
import { Runner } from "./runner.ts";
import { WORKLOADS } from "./workloads/all.ts";

const options = parseOptions();
const { only, nth, results: folder } = options;
const results: Results = Object.fromEntries(WORKLOADS.map(({ name }) => [name, folder ? load(folder, name) : {}]));

if (options.write) {
  writeDocs(join(PROJECT_ROOT, "docs"), results);
  console.log("Wrote docs/performance.md and docs/images/bench.svg.");
} else {
  if (!nth) console.log("aws-node-termination-handler is LEFT OUT of this run. Give its binary with --nth PATH.\n");
  await build();
  const runner = new Runner(options);
  const workloads = WORKLOADS.filter(({ name }) => only?.includes(name) ?? true);
  for (const workload of workloads) {
    Object.assign(results[workload.name], await runner.measure(workload));
    console.log(`\n${workloadTable(workload, results[workload.name])}\n`);
  }
  await runner.close();
  console.log(targetTable(workloads, results));
  if (runner.failures.length > 0)
    console.error(`\nThese runs failed and are not counted: ${runner.failures.join(", ")}`);
  process.exit(runner.failures.length > 0 ? 1 : 0);
}
