import { HOUR } from "../world/clock.ts";
import { replaceWholeFleet } from "./whole-fleet.ts";

/** `npm run simulate:fleet [-- NODES [BATCH_PERCENT]]` */

const result = await replaceWholeFleet(
  Number(process.argv[2] ?? 5000),
  Number(process.argv[3] ?? 2),
  HOUR,
  console.error,
);
console.log(`Every promise was kept, in ${Math.round(process.uptime())} s`);
console.table(result);
process.exitCode = result.nodesLeft > 0 ? 1 : 0;
