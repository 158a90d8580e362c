import { playSeason, type Season } from "./season.ts";

/** `npm run simulate:season` */

const season: Season = { nodes: 200, days: 90, maxAgeDays: 21, freezeDays: [40, 49], badImageDay: 60 };
const result = await playSeason(season, (day) => console.error(`day ${day}, after ${Math.round(process.uptime())} s`));
console.log(`Every promise was kept for 90 virtual days, in ${Math.round(process.uptime())} s`);
console.table(result);
process.exitCode =
  result.startedOutside > 0 || result.brakes !== 1 || result.unready > 0 || result.longestIdleMs > 300_000 ? 1 : 0;
