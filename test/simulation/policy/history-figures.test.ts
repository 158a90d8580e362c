import { expect, test } from "vitest";
import { MINUTE, SECOND } from "../world/clock.ts";
import { historyOf } from "../world/controls.ts";
import { app, policyFixture } from "./fixture.ts";

const SLOW = { startMs: 20 * SECOND, stopMs: 25 * SECOND, graceMs: 30 * SECOND };
const SHARED = { ...SLOW, sharedBudget: { name: "both", budget: 1 } };

test.for([
  ["a Deployment", [app("web", [0, 0, 1], SLOW)]],
  ["a Deployment with a PDB", [app("web", [0, 0, 1], { ...SLOW, budgets: [1] })]],
  ["a PDB with a minimum", [app("web", [0, 0, 1], { ...SLOW, budgets: [{ minAvailable: 2 }] })]],
  ["a PDB that covers another app", [app("web", [0, 0, 1], SHARED), app("api", [2], SHARED)]],
  ["a Rollout with a PDB", [app("web", [0, 0, 1], { ...SLOW, kind: "Rollout", budgets: [1] })]],
  ["a StatefulSet", [app("web", [0, 0, 1], { ...SLOW, kind: "StatefulSet" })]],
  ["an operator's pods", [app("web", [0, 0, 1], { ...SLOW, kind: "Custom" })]],
] as const)("history counts the three replicas of %s, and the fewest that were Ready", async ([, apps]) => {
  const { world, ids, pass, replace, lowestReady, readyCount } = await policyFixture({ apps: [...apps] });
  await pass(MINUTE);
  lowestReady.web = readyCount("web");

  replace(ids[0]);
  await pass(10 * MINUTE);

  expect(historyOf(world).departures.map(({ lowest }) => lowest)).toEqual([{ "default/web": [lowestReady.web, 3] }]);
});
