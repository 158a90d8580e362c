import { DRAIN } from "../fixture.ts";
import { OUR_TAGS } from "../scenario.ts";
import { Simulation } from "../simulation.ts";
import { HOUR, MINUTE } from "../world/clock.ts";

/** `npm run simulate:waiting [-- NODES]`. An ASG is scaled to zero, and PDBs hold all of its nodes for a day. */

const nodes = Number(process.argv[2] ?? 300);
const NODES_PER_APP = 100;
const hooks = [{ ...DRAIN, timeoutSeconds: 1800 }];
const simulation = await Simulation.start({
  groups: [
    { name: "blue", tags: OUR_TAGS, desired: nodes, max: nodes, hooks },
    { name: "green", tags: OUR_TAGS, desired: 3, hooks },
  ],
  apps: Array.from({ length: Math.ceil(nodes / NODES_PER_APP) }, (_, app) => {
    const on = Array.from({ length: NODES_PER_APP }, (_, pod) => app * NODES_PER_APP + pod).filter((n) => n < nodes);
    return { name: `app${app}`, replicas: on.length, on, budgets: [0] };
  }),
  limitsCalls: true,
});
const { cloud, clock } = simulation.world;
clock.mostTimersAtOneMoment += 100 * nodes;
await simulation.pass(2 * MINUTE, undefined, MINUTE);
cloud.setDesired("blue", 0);

const rows = [];
for (let hours = 2; hours <= 24; hours += 2) {
  await simulation.pass(2 * HOUR, undefined, 10 * MINUTE);
  // The simulation shares the heap, and these are its own records.
  for (const record of [simulation.trace, simulation.reports, cloud.calls]) record.length = 0;
  globalThis.gc();
  const waiting = cloud.instancesOf("blue").filter(({ state }) => state === "Terminating:Wait").length;
  rows.push({ hours, waiting, liveHeapMiB: Number((process.memoryUsage().heapUsed / 2 ** 20).toFixed(1)) });
  console.error(`${JSON.stringify(rows.at(-1))} after ${Math.round(process.uptime())} s`);
}
console.table(rows);
process.exitCode = rows.every(({ waiting }) => waiting === nodes) ? 0 : 1;
