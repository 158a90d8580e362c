import { createInterface } from "node:readline/promises";
import { styleText } from "node:util";
import Table from "cli-table3";
import wrapAnsi from "wrap-ansi";
import type { Finding } from "../../core/checks/findings.ts";
import { UsageError } from "../../core/model/errors.ts";
import { plainText, terminalSafeJson } from "../../core/model/text.ts";

type Style = Parameters<typeof styleText>[0];

/** In a pipe nothing is wrapped, so that each fact stays on one line for grep. */
function columns(): number {
  return process.stdout.isTTY ? process.stdout.columns || 80 : Infinity;
}

/** Every piece of text passes through here, since names and messages are other people's. */
export function styled(style: Style | undefined, text: string): string {
  const plain = plainText(text, 4000);
  return style ? styleText(style, plain) : plain;
}

/** `label` hangs in the margin of the wrapped text. */
export function hanging(label: string, text: string, labelStyle?: Style): string {
  const width = columns() - label.length;
  const lines =
    width === Infinity
      ? [styled(undefined, text)]
      : wrapAnsi(styled(undefined, text), Math.max(width, 20), { hard: true }).split("\n");
  return styled(labelStyle, label) + lines.join(`\n${" ".repeat(label.length)}`);
}

export function paragraph(text: string): string {
  return hanging("", text);
}

/** A command is never broken across lines, so that it can be pasted. */
export function advice(label: string, text: string): string {
  return /^(lastcall|kubectl|aws|helm) /.test(text)
    ? styled("dim", label) + styled("cyan", text)
    : hanging(label, text, "dim");
}

const NO_BORDERS = Object.fromEntries(
  ["top", "bottom", "mid"]
    .flatMap((edge) => [edge, `${edge}-mid`, `${edge}-left`, `${edge}-right`])
    .concat("left", "right", "left-mid", "right-mid")
    .map((part) => [part, ""]),
);

export function table(head: readonly string[], rows: readonly (readonly string[])[]): string {
  const style = { head: [], border: [], "padding-left": 0, "padding-right": 0, compact: true };
  const grid = new Table({
    head: head.map((title) => styled("bold", title)),
    chars: { ...NO_BORDERS, middle: "  " },
    style,
  });
  grid.push(...rows.map((row) => row.map((cell) => styled(undefined, cell))));
  return grid.toString().replace(/ +$/gm, "");
}

export function findingLines(findings: readonly Finding[]): string[] {
  return findings.flatMap(({ severity, code, text, fix, waived }) =>
    waived
      ? hanging(" waived  ", `${text} (--allow ${code})`, "dim")
      : [hanging(`${severity}  `, text, severity === "blocker" ? "red" : "yellow"), advice("    fix  ", fix)],
  );
}

/** Where a command's words go. With `--output json`, standard output carries the one document and nothing else. */
export class Terminal {
  readonly isJson: boolean;

  constructor(output: "text" | "json") {
    this.isJson = output === "json";
  }

  get isLive(): boolean {
    return !this.isJson && !!process.stdout.isTTY;
  }

  say(...lines: readonly string[]): void {
    (this.isJson ? process.stderr : process.stdout).write(`${lines.join("\n")}\n`);
  }

  result(document: object, lines: () => readonly string[]): void {
    const text = this.isJson ? terminalSafeJson(JSON.stringify(document, undefined, 2)) : lines().join("\n");
    process.stdout.write(`${text}\n`);
  }

  async confirm(question: string, yes: boolean): Promise<boolean> {
    if (yes) return true;
    if (!process.stdin.isTTY)
      throw new UsageError("there is no terminal to ask on, so nothing was changed; add --yes to go ahead");
    const prompt = createInterface({ input: process.stdin, output: process.stderr });
    try {
      return /^y(es)?$/i.test((await prompt.question(`${paragraph(`${question} [y/N]`)} `)).trim());
    } catch {
      // Ctrl-C or Ctrl-D at the prompt, which leaves the cursor on its line.
      process.stderr.write("\n");
      return false;
    } finally {
      prompt.close();
    }
  }
}
