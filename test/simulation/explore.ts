import * as fc from "fast-check";
import { buildScenarios, playBuild } from "./builds/scenario.ts";
import { poolScenarios } from "./pools/scenario.ts";
import { play, scenarios } from "./scenario.ts";
import type { Simulation } from "./simulation.ts";

export interface Exploration {
  runs: number;
  seed: number;
  /** From a failure's report, to go straight to it. */
  path?: string | undefined;
  /** Rollouts onto bad and sound builds, in place of incidents of every kind. */
  builds?: boolean;
  /** With a control plane in ASGs, and a pool whose nodes are able late. */
  pools?: boolean;
  shrink?: boolean;
  onRun?(simulation: Simulation): void;
}

/** Plays random scenarios. The first `Breach` is the `cause` of the rejection. */
export function explore({ runs, seed, path, builds, pools, shrink = true, onRun }: Exploration) {
  const [arbitrary, playOne] = builds ? [buildScenarios, playBuild] : [pools ? poolScenarios : scenarios, play];
  const property = fc.property(arbitrary, async (scenario) => {
    const simulation = await playOne(scenario);
    onRun?.(simulation);
  });
  return fc.assert(property, { numRuns: runs, seed, endOnFailure: !shrink, ...(path && { path }) });
}
