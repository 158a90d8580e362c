import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Results } from "../results.ts";
import { WORKLOADS } from "../workloads/all.ts";
import { drawChart } from "./chart.ts";
import { targetTable, workloadTable } from "./tables.ts";

function replaceSection(page: string, name: string, content: string) {
  const [opening, closing] = [`<!-- bench:${name} -->`, `<!-- /bench:${name} -->`];
  const [from, to] = [page.indexOf(opening), page.indexOf(closing)];
  if (from < 0 || to < from) throw new Error(`performance.md needs the markers ${opening} and ${closing}`);
  return `${page.slice(0, from)}${opening}\n${content}\n${page.slice(to)}`;
}

export function writeDocs(docsFolder: string, results: Results) {
  const path = join(docsFolder, "performance.md");
  const tables = WORKLOADS.map((workload) => workloadTable(workload, results[workload.name])).join("\n\n");
  const page = replaceSection(readFileSync(path, "utf8"), "targets", targetTable(WORKLOADS, results));
  writeFileSync(path, replaceSection(page, "results", tables));
  mkdirSync(join(docsFolder, "images"), { recursive: true });
  writeFileSync(join(docsFolder, "images", "bench.svg"), drawChart(WORKLOADS, results));
}
