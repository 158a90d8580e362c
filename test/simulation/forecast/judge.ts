import { fleetOf, type VARIETIES } from "./fleets.ts";
import { playForecast } from "./play.ts";

const isClose = (estimated: number, taken: number) => Math.abs(estimated / taken - 1) <= 0.25;

/** A duration is judged only where the rollout ended and no hold was forecast, since nobody can say how long one lasts. */
export async function judgeForecasts(variety: (typeof VARIETIES)[number], firstSeed: number, runs: number) {
  const faults: string[] = [];
  const counts = { runs, apps: 0, exactApps: 0, holds: 0 };
  const estimates = { plans: 0, closePlans: 0, statuses: 0, closeStatuses: 0 };
  for (let seed = firstSeed; seed < firstSeed + runs; seed++) {
    const run = await playForecast(await fleetOf(seed, variety)).catch((error: Error) => {
      faults.push(`seed ${seed}: ${error.message}`);
    });
    if (!run) continue;
    const { plan, status, isDone } = run;
    const writes = run.writes.map((action) => `the dry run made the call ${action}`);
    const unforeseen = run.unforeseen.map((text) => `this hold was not forecast: ${text}`);
    faults.push(...[...run.fellBelow, ...unforeseen, ...writes].map((text) => `seed ${seed}: ${text}`));
    counts.apps += run.judgedApps;
    counts.exactApps += run.exactApps;
    counts.holds += run.held;
    if (!isDone || plan.estimate.excludesHolds) continue;
    estimates.plans++;
    estimates.closePlans += Number(isClose(plan.estimate.seconds, run.seconds));
    if (!status?.estimate) continue;
    estimates.statuses++;
    estimates.closeStatuses += Number(isClose(status.estimate.seconds, run.secondsLeft));
  }
  return { faults, ...counts, ...estimates };
}
