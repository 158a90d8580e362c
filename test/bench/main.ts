import { build, PROJECT_ROOT } from "../lab/controller.ts";
import { parseOptions } from "./options.ts";
import { targetTable, workloadTable } from "./report/tables.ts";
import { writeDocs } from "./report/write.ts";
import { load, type Results } from "./results.ts";
import { Runner } from "./runner.ts";
import { WORKLOADS } from "./workloads/all.ts";

const options = parseOptions();
const { only, nth, results: folder } = options;
// A run is judged on its own results alone, since the stored ones may be another machine's.
const storedOrNone = (name: string) => (options.write && folder ? load(folder, name) : {});
const results: Results = Object.fromEntries(WORKLOADS.map(({ name }) => [name, storedOrNone(name)]));

if (options.write) {
  writeDocs(PROJECT_ROOT, results);
  console.log("Wrote README.md, docs/performance.md, docs/images/bench.svg and test/bench/results/README.md.");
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
