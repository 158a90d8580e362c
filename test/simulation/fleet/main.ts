import { HOUR } from "../world/clock.ts";
import { replaceWholeFleet } from "./whole-fleet.ts";

/** `npm run simulate:fleet [-- NODES [large-batches]]` */

const [nodes = "5000", batches] = process.argv.slice(2);
if (batches !== undefined && batches !== "large-batches")
  throw new Error("after the nodes, give large-batches or nothing");
const course = batches ? { batchPercent: 50 } : { batchPercent: 2, launchesPerFailure: 50 };
const result = await replaceWholeFleet(Number(nodes), { ...course, killEveryMs: HOUR }, console.error);
console.log(`Every promise was kept, in ${Math.round(process.uptime())} s`);
console.table(result);
process.exitCode = result.nodesLeft > 0 ? 1 : 0;
