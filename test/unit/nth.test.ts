import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { type Environment, readFlags } from "../../src/commands/cli/flags.ts";
import { NTH_SETTINGS, translateNth } from "../../src/commands/cli/nth.ts";
import { RUN_FLAGS } from "../../src/commands/cli/run-flags.ts";
import { NTH_CHART_ENVIRONMENT } from "./nth-chart.ts";

function start(variables: Environment, args: string[] = []) {
  const { environment, sources, notes, args: rest } = translateNth(args, { LASTCALL_CLUSTER_NAME: "c1", ...variables });
  const ignored = notes.filter(({ event }) => event === "NthSettingIgnored").map(({ text }) => text.split(" ")[0]);
  return { flags: readFlags(RUN_FLAGS, {}, environment, sources), notes, ignored, rest };
}

test("the environment that NTH's chart sets is enough, and each setting that changes meaning is warned of", () => {
  const { flags, ignored } = start(NTH_CHART_ENVIRONMENT);
  expect(flags).toMatchObject({
    queueUrl: { name: "node-events" },
    groupTag: { key: "aws-node-termination-handler/managed" },
    maxDraining: { count: 10 },
    onRebalance: "replace",
    drainDeadline: undefined,
    releaseDelay: 0,
    dryRun: false,
  });
  expect(ignored).toEqual(
    expect.arrayContaining(["NODE_TERMINATION_GRACE_PERIOD", "TAINT_NODE", "PROBES_SERVER_PORT"]),
  );
  for (const quiet of ["HEARTBEAT_INTERVAL", "CORDON_ONLY", "NODE_NAME"]) expect(ignored).not.toContain(quiet);
});

test.for(["CHECK_TAG_BEFORE_DRAINING", "CHECK_ASG_TAG_BEFORE_DRAINING"])(
  "%s=false keeps every node covered",
  (name) => {
    expect(start(NTH_CHART_ENVIRONMENT).flags.spotForEveryNode).toBe(false);
    expect(start({ ...NTH_CHART_ENVIRONMENT, [name]: "false" }).flags.spotForEveryNode).toBe(true);
  },
);

test("with none of NTH's settings, none of its defaults apply", () => {
  expect(start({ LASTCALL_QUEUE_URL: "q" })).toMatchObject({
    flags: { groupTag: undefined, onRebalance: "ignore", webhookFormat: "auto" },
    notes: [],
  });
});

test("a bare variable still applies when nobody is migrating, with a warning that names all that it sets", () => {
  const strays = { DRY_RUN: "true", WEBHOOK_URL: "http://127.0.0.1/", WORKERS: "2" };
  const { flags, notes } = start({ LASTCALL_QUEUE_URL: "q", ...strays }, ["--max-draining=3"]);
  expect(flags.dryRun).toBe(true);
  expect(notes.map(({ event, text }) => `${event}: ${text.split(",")[0]}`)).toEqual([
    "NthSetting: WORKERS gives way to --max-draining",
    "DoubtfulSetting: DRY_RUN sets --dry-run",
    "DoubtfulSetting: WEBHOOK_URL sets --webhook-url and --webhook-format",
  ]);
  expect(start({ QUEUE_URL: "q", ...strays }).notes.map(({ event }) => event)).not.toContain("DoubtfulSetting");
});

test("lastcall's own variable wins, then NTH's flag, then its newer variable", () => {
  const tags = { QUEUE_URL: "q", MANAGED_ASG_TAG: "old", MANAGED_TAG: "new" };
  expect(start(tags).flags.groupTag?.key).toBe("new");
  expect(start(tags, ["--managed-tag", "typed"]).flags.groupTag?.key).toBe("typed");
  expect(start({ ...tags, LASTCALL_GROUP_TAG: "own" }, ["--managed-tag=typed"]).flags.groupTag?.key).toBe("own");
});

test("flags are read in Go's notation, and lastcall's are passed on", () => {
  const args = "-queue-url q --cordon-only --settle 3s -dry-run=true --complete-lifecycle-action-delay-seconds 9";
  expect(start({}, args.split(" "))).toMatchObject({
    flags: { queueUrl: { name: "q" }, dryRun: true, releaseDelay: 9000 },
    ignored: ["--cordon-only"],
    rest: ["--settle", "3s"],
  });
});

test("a bad value is blamed on the variable that the user set, and a webhook's is never quoted", () => {
  expect(() => start({ QUEUE_URL: "q", WORKERS: "many" })).toThrow(/^WORKERS "many": expected a number/);
  expect(() => start({ QUEUE_URL: "q", WEBHOOK_URL: "hush" })).toThrow(/^WEBHOOK_URL: expected an address/);
  expect(JSON.stringify(start({ QUEUE_URL: "q", WEBHOOK_URL: "http://127.0.0.1/hush" }).notes)).not.toContain("hush");
});

test("the migration guide lists exactly the settings that are understood", () => {
  const guide = readFileSync(new URL("../../docs/migrating-from-nth.md", import.meta.url), "utf8");
  const section = guide.split("\n## ").find((each) => each.startsWith("Settings")) ?? "";
  const firstCells = section.match(/^\| `[^|]+/gm)?.join() ?? "";
  expect(firstCells.match(/[a-z-]+(?=`)/g)?.sort()).toEqual(Object.keys(NTH_SETTINGS).sort());
});

test("a delay that is given a unit keeps it, and one that could be months is refused", () => {
  const delayOf = (text: string) =>
    start({ QUEUE_URL: "q", COMPLETE_LIFECYCLE_ACTION_DELAY_SECONDS: text }).flags.releaseDelay;
  expect(["9", "5m", "30s", "-1"].map(delayOf)).toEqual([9000, 300_000, 30_000, 0]);
  expect(() => delayOf("3M")).toThrow(/^COMPLETE_LIFECYCLE_ACTION_DELAY_SECONDS "3M": .*months/);
});

test("only a clear no to the check of the tag has lastcall act on every node", () => {
  const coversAll = (text: string) => start({ QUEUE_URL: "q", CHECK_TAG_BEFORE_DRAINING: text }).flags.spotForEveryNode;
  expect(["yes", "On", "no"].map(coversAll)).toEqual([false, false, true]);
  expect(() => coversAll("ture")).toThrow(/^CHECK_TAG_BEFORE_DRAINING "ture": expected true or false/);
});
