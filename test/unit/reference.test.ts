import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { COMMANDS } from "../../src/commands/cli/catalogue.ts";
import { AWS_FLAGS, CHANGE_FLAGS, KUBE_FLAGS, SESSION_FLAGS } from "../../src/commands/cli/common-flags.ts";
import { EXIT } from "../../src/commands/cli/exit-codes.ts";
import { type Flag, type Flags, flagName, variableName } from "../../src/commands/cli/flags.ts";
import { Metrics } from "../../src/controller/telemetry/metrics.ts";
import { PHASES } from "../../src/core/drain/record.ts";
import { BLOCKER_KINDS } from "../../src/core/model/blockers.ts";
import { EVENTS, EXCEPTIONS } from "../../src/core/model/reports.ts";

const PATH = fileURLToPath(new URL("../../docs/reference.md", import.meta.url));
const page = readFileSync(PATH, "utf8");
const UNEXPLAINED = "TO BE WRITTEN";

const code = (text: unknown) => `\`${text}\``;
const row = (cells: string[]) => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
const table = (head: string[], rows: string[][]) =>
  [row(head), `${"|---".repeat(head.length)}|`, ...rows.map(row)].join("\n");

/** The last cell of a row that is already on the page. These are written by hand, and survive an update. */
const meaningOf = (name: unknown) =>
  new RegExp(`^\\| ${code(name)} +\\|(?:.*\\|)? (.+?) +\\|$`, "m").exec(page)?.[1] ?? UNEXPLAINED;

function flagTable(flags: [string, Flag<unknown>][]) {
  const rows = flags.map(([key, { short, takes, help, fallback, required, repeats }]) => {
    const [meaning, told] = partsOf(help);
    return [
      code(`${short ? `${short}, ` : ""}${flagName(key)}${takes ? ` ${takes}` : ""}`),
      code(variableName(key)),
      required ? "required" : (told ?? (takes && fallback ? code(fallback) : "")),
      meaning + (repeats ? "; may be repeated" : ""),
    ];
  });
  return table(["Flag", "Variable", "Default", "Meaning"], rows);
}

const partsOf = (help: string) => /^(.*?)(?: \(default: (.*)\))?$/.exec(help)?.slice(1) ?? [];

/** Only the default of `--namespace` differs between the controller and the other commands, so one row gives both. */
function namespaceForAllCommands() {
  const [meaning, forRun] = partsOf(KUBE_FLAGS.namespace.help);
  const [, forOthers] = partsOf(SESSION_FLAGS.namespace.help);
  return {
    ...KUBE_FLAGS.namespace,
    help: `${meaning} (default: for ${code("run")}, ${forRun}; otherwise ${forOthers})`,
  };
}

const CONNECTION_FLAGS = { ...KUBE_FLAGS, namespace: namespaceForAllCommands(), ...AWS_FLAGS };
const SHARED: Record<string, Flags> = {
  Kubernetes: { ...KUBE_FLAGS, namespace: namespaceForAllCommands() },
  AWS: AWS_FLAGS,
  Operator: Object.fromEntries(Object.entries(SESSION_FLAGS).filter(([key]) => !(key in CONNECTION_FLAGS))),
  Change: CHANGE_FLAGS,
};

function commandSection({ name, operands, summary, flags }: (typeof COMMANDS)[number]) {
  const takes = ([key, flag]: [string, unknown]) => (key === "namespace" ? key in flags : flags[key] === flag);
  const shared = Object.entries(SHARED).filter(([, set]) => Object.entries(set).every(takes));
  const own = Object.entries(flags).filter(([key]) => !shared.some(([, set]) => key in set));
  const links = shared.map(([title]) => title.toLowerCase()).map((title) => `[${title}](#${title}-flags)`);
  const heading = `### ${code(["lastcall", name, operands ?? []].flat().join(" "))}`;
  return `${heading}\n\n${summary}.${links.length > 0 ? ` Shared flags: ${links.join(", ")}.` : ""}\n\n${flagTable(own)}`;
}

function metricsSection() {
  const metrics = new Metrics().registry.getMetricsAsArray().filter(({ name }) => name.startsWith("lastcall_"));
  const rows = metrics.map((metric) => {
    const labels = "labelNames" in metric ? (metric.labelNames as string[]) : [];
    return [code(metric.name), String(metric.type), labels.map(code).join(", "), metric.help];
  });
  const values = Object.entries({ phase: PHASES, blocker: BLOCKER_KINDS, exception: EXCEPTIONS });
  const valueRows = values.map(([label, each]) => [code(label), each.map(code).join(", ")]);
  return `${table(["Metric", "Type", "Labels", "Meaning"], rows)}\n\n${table(["Label", "Values"], valueRows)}`;
}

const SECTIONS: Record<string, string> = {
  flags: [
    ...COMMANDS.map(commandSection),
    ...Object.entries(SHARED).map(([title, set]) => `### ${title} flags\n\n${flagTable(Object.entries(set))}`),
  ].join("\n\n"),
  "exit codes": table(
    ["Code", "Meaning"],
    Object.values(EXIT).map((exitCode) => [code(exitCode), meaningOf(exitCode)]),
  ),
  metrics: metricsSection(),
  events: table(
    ["Event", "Level", "Also an Event on", "Meaning"],
    Object.entries(EVENTS).map(([name, kind]) => [
      code(name),
      kind.level,
      "onNode" in kind ? "the Node" : "onApp" in kind ? "the app" : "",
      meaningOf(name),
    ]),
  ),
};

test("the connection flags are printed once, not under each command", () => {
  for (const key of Object.keys(CONNECTION_FLAGS))
    expect(SECTIONS.flags?.split(code(variableName(key))), key).toHaveLength(2);
});

test("the reference has every flag, exit code, metric and event as the code has it", async () => {
  const updated = page.replace(
    /<!-- generated: (.+?) -->.*?<!-- end -->/gs,
    (_, name) => `<!-- generated: ${name} -->\n${SECTIONS[name]}\n<!-- end -->`,
  );
  for (const section of Object.values(SECTIONS)) expect(updated).toContain(section);
  await expect(updated).toMatchFileSnapshot(PATH);
  expect(updated.split("\n").filter((line) => line.includes(UNEXPLAINED))).toEqual([]);
});
