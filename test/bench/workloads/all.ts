import { budget, mass, oneNode, refresh, spot } from "./drains.ts";
import { cached, commands, fleet, idle, waiting } from "./large.ts";

/** In the order in which they run: the backdrop only ever grows. */
export const WORKLOADS = [
  oneNode,
  budget,
  mass,
  spot,
  refresh,
  fleet(500, ["lastcall", "kubectl", "nth"]),
  cached(500),
  idle(500),
  // NTH lists pods without paging. At this size, the lab's API server runs out of memory answering ten such lists.
  fleet(5000, ["lastcall", "kubectl"]),
  cached(5000),
  idle(5000),
  commands,
  waiting,
];
