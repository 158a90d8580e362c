import { budget, oneNode, refresh, spot } from "./drains.ts";
import { commands, fleet, forecast, idle, onOldEtcd, waiting } from "./large.ts";
import { planning } from "./planning.ts";
import { wholeFleet } from "./whole-fleet.ts";

/** In the order in which they run: a lab's background only ever grows. */
export const WORKLOADS = [
  planning,
  oneNode,
  budget,
  spot,
  refresh,
  wholeFleet,
  fleet(500),
  idle(500),
  fleet(5000),
  idle(5000),
  forecast,
  commands,
  waiting,
  onOldEtcd(500),
  onOldEtcd(5000),
];
