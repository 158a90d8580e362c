import { expect, test } from "vitest";
import { explore } from "../explore.ts";

test("every promise holds through 25 random runs with a control plane and a pool that is able late", async () => {
  let releases = 0;
  await explore({
    ...{ runs: 25, seed: 1, shrink: false, pools: true },
    onRun: ({ tally }) => {
      releases += tally.get("judged: control-plane releases") ?? 0;
    },
  });
  expect(releases).toBeGreaterThan(3);
});
