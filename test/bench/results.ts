import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus, totalmem } from "node:os";
import { join } from "node:path";
import type { ContenderName } from "./contenders/contender.ts";
import type { Sample } from "./trial.ts";

export type Setting = ReturnType<typeof describeSetting>;
export type Entry = { setting: Setting; samples: Sample[] };
export type WorkloadResults = Partial<Record<ContenderName, Entry>>;
export type Results = Record<string, WorkloadResults>;

export function describeSetting(scale: number, etcd = "etcd") {
  const versionOf = (program: string) =>
    execFileSync(program, ["--version"], { encoding: "utf8" }).match(/\d+\.\d+\.\d+/)?.[0];
  return {
    startedAt: new Date().toISOString(),
    scale,
    hardware: `${availableParallelism()} cores of ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB`,
    versions: `Node ${process.versions.node}, Kubernetes ${versionOf("kube-apiserver")}, etcd ${versionOf(etcd)}`,
  };
}

export function load(folder: string, workload: string): WorkloadResults {
  const path = join(folder, `${workload}.json`);
  return existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : {};
}

/** Replaces the workload's whole file, so that no ratio is ever taken between two runs of the benchmark. */
export function save(folder: string, workload: string, results: WorkloadResults) {
  const round = (_key: string, value: unknown) => (typeof value === "number" ? Number(value.toFixed(3)) : value);

  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, `${workload}.json`), `${JSON.stringify(results, round, 2)}\n`);
}

/** `isLowerBound` is set when the median rests on a run that was stopped at its cap. */
export type Summary = { median: number; min: number; max: number; isLowerBound: boolean };

export function summarize(entry: Entry | undefined, figure: string): Summary | undefined {
  const sorted = (entry?.samples ?? [])
    .filter(({ figures }) => figure in figures)
    .sort((a, b) => a.figures[figure] - b.figures[figure]);
  if (sorted.length === 0) return;
  const values = sorted.map(({ figures }) => figures[figure]);
  const [low, high] = [Math.floor((sorted.length - 1) / 2), Math.floor(sorted.length / 2)];
  return {
    median: (values[low] + values[high]) / 2,
    min: Math.min(...values),
    max: Math.max(...values),
    isLowerBound: figure === "seconds" && sorted[high].isCapped,
  };
}
