import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Results } from "../results.ts";
import { WORKLOADS } from "../workloads/all.ts";
import { drawChart } from "./chart.ts";
import { headlineTable, sizingTable } from "./headline.ts";
import { targetTable, workloadTable } from "./tables.ts";

export function replaceSection(path: string, name: string, content: string) {
  const page = readFileSync(path, "utf8");
  const [opening, closing] = [`<!-- bench:${name} -->`, `<!-- /bench:${name} -->`];
  const [from, to] = [page.indexOf(opening), page.indexOf(closing)];
  if (from < 0 || to < from) throw new Error(`${path} needs the markers ${opening} and ${closing}`);
  writeFileSync(path, `${page.slice(0, from)}${opening}\n${content}\n${page.slice(to)}`);
}

export function writeDocs(root: string, results: Results) {
  const page = join(root, "docs/performance.md");
  const entries = Object.values(results).flatMap((each) => Object.values(each));
  const hardware = new Set(entries.map(({ setting }) => setting.hardware));
  if (hardware.size > 1)
    throw new Error(`The results come from different machines: ${[...hardware].join("; ")}. Run them all on one.`);
  for (const path of [page, join(root, "README.md")]) replaceSection(path, "speed", headlineTable(WORKLOADS, results));
  replaceSection(page, "sizing", sizingTable(results));
  replaceSection(
    page,
    "missed",
    targetTable(WORKLOADS, results, ({ verdict }) => verdict !== "met"),
  );
  writeFileSync(join(root, "docs/images/bench.svg"), drawChart(WORKLOADS, results));
  const sections = [
    "# Benchmark results",
    "`npm run bench -- --write` draws this page from the files beside it. [Performance](../../../docs/performance.md) has the method.\nA cell with several runs is their median, with the lowest and highest in brackets.",
    targetTable(WORKLOADS, results),
    ...WORKLOADS.map((workload) => workloadTable(workload, results[workload.name])),
  ];
  writeFileSync(join(root, "test/bench/results/README.md"), `${sections.join("\n\n")}\n`);
}
