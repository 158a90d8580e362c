import { accessSync, constants } from "node:fs";
import { join, resolve } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { PROJECT_ROOT } from "../lab/controller.ts";
import { CONTENDER_NAMES, type ContenderName } from "./contenders/contender.ts";
import { WORKLOADS } from "./workloads/all.ts";

export type Options = {
  only?: string[];
  contender?: ContenderName[];
  runs: number;
  cap?: number;
  scale: number;
  nth?: string;
  etcd?: string;
  results?: string;
  logs?: string;
  write?: boolean;
};

/** npm runs a script from the project's root, and says where the user was. */
const path = (text: string) => resolve(process.env.INIT_CWD ?? "", text);

export function program(text: string) {
  try {
    accessSync(path(text), constants.X_OK);
    return path(text);
  } catch {
    throw new InvalidArgumentError("There is no program at that path.");
  }
}

export function positive(text: string) {
  if (!(Number(text) > 0)) throw new InvalidArgumentError("Give a number above zero.");
  return Number(text);
}

export function someOf(known: readonly string[]) {
  return (text: string, earlier: string[] = []) => {
    const names = text.split(",").map((name) => name.trim().toLowerCase());
    if (!names.every((name) => known.includes(name)))
      throw new InvalidArgumentError(`Choose from ${known.join(", ")}.`);
    return [...earlier, ...names];
  };
}

export function parseOptions(): Options {
  const workloads = WORKLOADS.map(({ name }) => name);
  const command = new Command("npm run bench --")
    .option("--only <workloads>", workloads.join(", "), someOf(workloads))
    .option("--contender <names>", CONTENDER_NAMES.join(", "), someOf(CONTENDER_NAMES))
    .option("--nth <path>", "the aws-node-termination-handler binary; without it NTH is left out", program)
    .option("--runs <n>", "runs of each contender", positive, 3)
    .option("--cap <seconds>", "stop a run after this long (default: set by each workload)", positive)
    .option("--scale <factor>", "shrink every workload, to try the harness", positive, 1)
    .option("--etcd <path>", "another etcd than the lab's", program)
    .option(
      "--results <folder>",
      "where each workload's results go (default: test/bench/results; none with --scale or --contender)",
      path,
    )
    .option("--logs <folder>", "keep each run's log", path)
    .option("--write", "run nothing; redraw the chart and the tables in the README and docs/ from the results")
    .parse();
  const options = command.opts<Options>();
  if (!options.nth && options.contender?.some((name) => name.startsWith("nth"))) {
    command.error("error: to run NTH, give its binary with --nth PATH");
  }
  if (options.scale === 1 && !options.contender) options.results ??= join(PROJECT_ROOT, "test/bench/results");
  return options;
}
