import { budget, mass, oneNode, refresh, spot } from "./drains.ts";
import { commands, fleet, idle, waiting } from "./large.ts";

/** In the order in which they run: the backdrop only ever grows. */
export const WORKLOADS = [
  oneNode,
  budget,
  mass,
  spot,
  refresh,
  fleet(500, ["lastcall"]),
  idle(500),
  fleet(5000),
  idle(5000),
  commands,
  waiting,
];
