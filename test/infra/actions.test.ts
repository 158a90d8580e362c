import { expect, test } from "vitest";
import { ACTIONS_IN_SOURCE, actionsIn, calledActions, MEMBERS } from "./support/called.ts";
import { grantedActions, NEEDS_NO_GRANT } from "./support/granted.ts";

const neededBy = (identity) => calledActions(identity).filter((action) => action !== NEEDS_NO_GRANT);

test("the controller's policy grants what the controller calls, and nothing else", () => {
  expect(grantedActions("controller")).toEqual(neededBy("controller"));
});

test("the operator's policy grants what the commands call, and nothing else", () => {
  // Not calls of their own: AWS checks them when a hook is given a role, or an ASG a launch template version.
  const checked = ["iam:PassRole", "ec2:RunInstances", "ec2:CreateTags"];
  expect(grantedActions("operator", "with node roles")).toEqual([...neededBy("operator"), ...checked].sort());
});

test("only with the nodes' roles may the operator choose what runs with them", () => {
  const plain = grantedActions("operator");
  expect(grantedActions("operator", "with node roles").filter((action) => !plain.includes(action))).toEqual([
    "ec2:CreateLaunchTemplateVersion",
    "ec2:CreateTags",
    "ec2:RunInstances",
  ]);
});

test("every action in the adapters is traced to the controller or to a command", () => {
  expect(new Set([...calledActions("controller"), ...calledActions("operator")])).toEqual(ACTIONS_IN_SOURCE);
});

test("every SDK call names the action that it needs", () => {
  const calls = MEMBERS.flatMap(({ name, body }) =>
    [...body.matchAll(/(?:client\s*\.(?!config)|\bpaginate)(\w+)\(/g)].map(([, call]) => ({ name, body, call })),
  );
  const unnamed = calls.filter(({ body, call }) => {
    const operation = call.replace(/Batch$/, "").toLowerCase();
    return !actionsIn(body).some((action) => action.toLowerCase().endsWith(`:${operation}`));
  });
  expect(calls.length).toBeGreaterThan(30);
  expect(unnamed.map(({ name, call }) => `${name} calls ${call}`)).toEqual([]);
});
