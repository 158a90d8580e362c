import { crowdedNode } from "../../unit/crowded-node.ts";
import { times, type Workload } from "./workload.ts";

function medianPassMs(pods: number, budgets: number) {
  const { plan } = crowdedNode(pods, budgets);
  const passesMs = times(21, () => {
    const startedAtMs = performance.now();
    plan();
    return performance.now() - startedAtMs;
  });
  return passesMs.toSorted((a, b) => a - b)[10];
}

export const planning: Workload = {
  name: "planning",
  title: "A planning pass over 250 pods on one node, among 5,000 PDBs",
  contenders: ["lastcall"],
  capSeconds: 60,
  columns: ["passMs", "twicePodsPassMs", "twiceBudgetsPassMs"],
  async run() {
    const figures = {
      passMs: medianPassMs(250, 5000),
      twicePodsPassMs: medianPassMs(500, 5000),
      twiceBudgetsPassMs: medianPassMs(250, 10_000),
    };
    return { figures, isCapped: false, calls: {} };
  },
};
