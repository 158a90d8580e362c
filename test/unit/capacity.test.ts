import { expect, test } from "vitest";
import { lifecycleOf } from "../../src/aws/lifecycle.ts";
import { weighting } from "../../src/core/checks/preflight-groups.ts";
import { capacityOf } from "../../src/core/model/capacity.ts";
import { member, survey } from "./rollout/views.ts";

const heavy = (state: string) => member({ weight: 4, lifecycle: lifecycleOf(state) });

test("a weighted group is short only when its units are", () => {
  const members = [heavy("InService"), heavy("InService"), heavy("Terminating:Wait")];
  expect(capacityOf(survey(members, { desired: 8 }).group, members).shortfall).toBe(0);
  expect(capacityOf(survey(members, { desired: 12 }).group, members).shortfall).toBe(1);
});

test("a command that counts nodes refuses a weighted group", () => {
  expect(weighting(survey([heavy("InService")]))).toMatchObject([{ severity: "blocker", code: "weighted" }]);
  expect(weighting(survey([member()]))).toEqual([]);
});
