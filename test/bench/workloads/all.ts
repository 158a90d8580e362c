import { budget, mass, oneNode, refresh, spot } from "./drains.ts";
import { cached, commands, fleet, idle, waiting } from "./large.ts";

/** In the order in which they run: the backdrop only ever grows. */
export const WORKLOADS = [
  oneNode,
  budget,
  mass,
  spot,
  refresh,
  fleet(500, ["lastcall"]),
  cached(500),
  idle(500),
  fleet(5000),
  cached(5000),
  idle(5000),
  commands,
  waiting,
];
