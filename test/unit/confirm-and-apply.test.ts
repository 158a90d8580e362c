import { expect, test } from "vitest";
import { confirmAndApply } from "../../src/commands/render/confirm-and-apply.ts";

const REFUSAL = { refusal: "1 blocker." };
const NOTHING = { nothingToDo: { lines: ["All there."], fields: { elapsedSeconds: 0 } } };
const ends = (result) => ({ ending: { result, lines: ["The end."] } });

/** Runs a command whose plan is one line, and returns all that a user would see, in order. */
async function run({ dryRun = false, yes = false, answer = true, ending = ends("done").ending, ...change }) {
  const seen: string[] = [];
  let json = "";
  const terminal = {
    say: (...lines) => void seen.push(...lines),
    confirm: async (question, isConfirmed) => isConfirmed || (seen.push(question) > 0 && answer),
    result(document, lines) {
      json += JSON.stringify(document);
      seen.push(...lines());
    },
  };
  const apply = async () => {
    seen.push("(applied)");
    return ending;
  };
  const planned = { command: "grow", planLines: ["Plan."], planFields: { findings: [] }, apply, ...change };
  const exitCode = await confirmAndApply(planned, { dryRun, yes }, terminal);
  return { exitCode, text: seen.join(" "), json };
}

test.for([
  ["a blocker stops it, even with --yes", { ...REFUSAL, yes: true }, "blocked", 3, "Plan. 1 blocker."],
  ["a dry run fails on a blocker too", { ...REFUSAL, dryRun: true }, "blocked", 3, "Plan. 1 blocker."],
  ["a blocker counts though nothing would change", { ...REFUSAL, ...NOTHING }, "blocked", 3, "Plan. 1 blocker."],
  ["--dry-run wins over --yes", { dryRun: true, yes: true }, "planned", 0, "Plan. Nothing was changed."],
  ["with nothing to do it does not ask", NOTHING, "done", 0, "All there."],
  ["a dry run with nothing to do is still a plan", { ...NOTHING, dryRun: true }, "planned", 0, "All there."],
  ["a no changes nothing", { answer: false }, "declined", 2, "Plan. Go ahead? Nothing was changed."],
  ["a yes applies the plan, once shown", {}, "done", 0, "Plan. Go ahead? (applied) The end."],
  ["--yes skips only the question", { yes: true, answer: false }, "done", 0, "Plan. (applied) The end."],
  ["a halt is no success", { yes: true, ...ends("halted") }, "halted", 4, "Plan. (applied) The end."],
  ["nor is Ctrl-C", { yes: true, ...ends("interrupted") }, "interrupted", 130, "Plan. (applied) The end."],
] as const)("%s", async ([, given, result, exitCode, text]) => {
  const ran = await run(given);
  expect(ran).toMatchObject({ exitCode, text });
  expect(JSON.parse(ran.json)).toMatchObject({ command: "grow", result, findings: [] });
});

test("the JSON document has the command, the result, the plan and then the ending's own fields", async () => {
  expect((await run(NOTHING)).json).toBe('{"command":"grow","result":"done","findings":[],"elapsedSeconds":0}');
});
