import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { DOCTOR_FLAGS } from "../../src/commands/cli/setup-flags.ts";

const ROOT = new URL("../../", import.meta.url);
const read = (path: string) => readFileSync(new URL(path, ROOT), "utf8");
const captures = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map(([, name]) => name);
const distinct = <Item>(items: Item[]) => [...new Set(items)].sort();

/** Also matches a severity chosen on the spot: `(isMild ? warning : blocker)("code", …)`. */
const codesIn = (paths: string[]) =>
  distinct(captures(paths.map(read).join(), /\b(?:blocker|warning|refusal)\)?\(\s*"([a-z-]+)"/g));

function firstColumn(path: string, heading: string) {
  const section = read(path)
    .split("\n## ")
    .find((each) => each.startsWith(heading));
  return distinct(captures(captures(section ?? "", /^\| (`[^|]+)/gm).join(), /`([a-z-]+)`/g));
}

test("the doctor page lists exactly the finding codes that doctor can report", () => {
  const rules = ["src/core/checks/doctor.ts", "src/core/checks/containers.ts", "src/core/checks/damage.ts"];
  const own = codesIn(["src/commands/doctor.ts", "src/commands/doctor/checks.ts", ...rules]);
  const sharedWithRollouts = [
    "missing-hook",
    "no-prestop",
    "leftover-marks",
    "rollout-halted",
    "brake",
    "paused",
    "invalid-tag",
  ];
  expect(firstColumn("docs/doctor.md", "Findings")).toEqual(distinct([...own, ...sharedWithRollouts]));
});

test("doctor's --allow takes the code of each of its warnings, and calls none of its blockers unknown", () => {
  const rows = [...read("docs/doctor.md").matchAll(/^\| `([a-z-]+)` \| [^|]+ \| (blocker|warning)( or warning)? \|/gm)];
  const alsoWaivedInPlans = ["missing-hook", "long-grace"];
  expect(distinct(rows.map(([, code]) => code))).toEqual(firstColumn("docs/doctor.md", "Findings"));

  for (const [, code, severity, orWarning] of rows) {
    const allow = () => DOCTOR_FLAGS.allow.parse(code);
    if (severity === "warning" || orWarning || alsoWaivedInPlans.includes(code)) expect(allow()).toEqual([code]);
    else expect(allow).toThrow(`${code} cannot be waived`);
  }
});

test("the doctor page lists exactly the checks that doctor runs", () => {
  const [table = ""] = captures(
    read("src/commands/doctor/checks.ts"),
    /function checksFor.*?\n {2}return \{(.*?)\n {2}\};/gs,
  );
  expect(firstColumn("docs/doctor.md", "Checks")).toEqual(distinct(captures(table, /^ {4}(?:async )?(\w+)[:(]/gm)));
});

test("every finding code of every check has a row on the doctor page or the rollouts page", () => {
  const codes = codesIn(readdirSync(new URL("src/core/checks", ROOT)).map((name) => `src/core/checks/${name}`));
  const documented = [
    ...firstColumn("docs/doctor.md", "Findings"),
    ...firstColumn("docs/doctor.md", "What `enroll` reports"),
    ...firstColumn("docs/rollouts.md", "Findings"),
  ];
  expect(codes).toEqual(expect.arrayContaining(["rival-drainer", "tag-taken", "long-grace"]));
  expect(codes.filter((code) => !documented.includes(code))).toEqual([]);
});
