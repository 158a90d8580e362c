/** Finds in the source which AWS actions each identity's code can reach. */
import { globSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { PROJECT_ROOT } from "../../lab/controller.ts";
import type { Identity } from "./granted.ts";

const SOURCE = join(PROJECT_ROOT, "src");
const RUN = join(SOURCE, "commands/run.ts");
const ACTION = /"([a-z][a-z0-9-]+:[A-Z][a-z][A-Za-z]+)"/g;
/** The start of a function, or of a class's method or field. */
const DECLARATION =
  /^(?:(?:export )?(?:async )?function (\w+)| {2}(?:static |async |readonly )*\*?(#?\w+)(?:\(| = ))/gm;

const read = (path: string) => readFileSync(path, "utf8");
const captures = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map((match) => match[1]);
const isAdapter = (path: string) => path.startsWith(join(SOURCE, "aws"));

/** A function or method in `src/aws`. `adapter` is its file's name, and what callers call their instance of it. */
interface Member {
  adapter: string;
  name: string;
  isFunction: boolean;
  body: string;
}

export const MEMBERS: Member[] = globSync(join(SOURCE, "aws/**/*.ts")).flatMap((path) => {
  const text = read(path);
  const starts = [...text.matchAll(DECLARATION)];
  return starts.map((start, index) => ({
    adapter: basename(path, ".ts"),
    name: start[1] ?? start[2],
    isFunction: start[1] !== undefined,
    body: text.slice(start.index, starts[index + 1]?.index),
  }));
});

export const actionsIn = (text: string) => captures(text, ACTION);

export const ACTIONS_IN_SOURCE = new Set(globSync(join(SOURCE, "aws/**/*.ts")).map(read).flatMap(actionsIn));

/** The files that an identity runs, short of the adapters. */
function codeOf(identity: Identity): string[] {
  const commands = globSync(join(SOURCE, "commands/**/*.ts")).filter((path) => path !== RUN);
  const paths = new Set(identity === "controller" ? [RUN] : commands);
  for (const path of paths) {
    for (const target of captures(read(path), /^import (?!type )[^;]*?"(\.[^"]+\.ts)";/gm)) {
      const imported = join(dirname(path), target);
      if (!isAdapter(imported) && imported !== RUN) paths.add(imported);
    }
  }
  return [...paths].map(read);
}

function isUsedBy(code: string, { adapter, name, isFunction }: Member): boolean {
  if (isFunction) return new RegExp(`(?<![.\\w])${name}\\(`).test(code);
  if (adapter === "queue" && code.includes("SqsQueue")) return code.includes(`.${name}(`);
  // A method picked by a variable could be any of them.
  return new RegExp(`\\b${adapter}(\\s*\\.${name}\\b|\\[)`).test(code);
}

export function calledActions(identity: Identity): string[] {
  const code = codeOf(identity);
  const reached = new Set(MEMBERS.filter((member) => code.some((text) => isUsedBy(text, member))));
  for (const { adapter, body } of reached) {
    for (const member of MEMBERS) {
      const isOwn = member.adapter === adapter && new RegExp(`this\\.${member.name}\\b`).test(body);
      if (isOwn || isUsedBy(body.replaceAll("SqsQueue", ""), member)) reached.add(member);
    }
  }
  return [...new Set([...reached].flatMap(({ body }) => actionsIn(body)))].sort();
}
