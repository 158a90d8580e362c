import { expect, test } from "vitest";
import { MINUTE } from "../world/clock.ts";
import { playSeason } from "./season.ts";

test("a small fleet keeps its age limit inside its windows, through a freeze, Spot losses, crashes and a bad AMI", {
  tags: ["slow"],
  timeout: 300_000,
}, async () => {
  const result = await playSeason({ nodes: 12, days: 5, maxAgeDays: 1, freezeDays: [2, 2], badImageDay: 3 });

  expect(result).toMatchObject({ startedOutside: 0, brakes: 1, unready: 0 });
  expect(result.replaced).toBeGreaterThanOrEqual(20);
  expect(Math.min(result.spotLosses, result.crashes)).toBeGreaterThan(0);
  expect(result.longestIdleMs).toBeLessThanOrEqual(5 * MINUTE);
});
