import { commands, enrolment, forecast } from "./commands.ts";
import { budget, oneNode, spot, stateful } from "./drains.ts";
import { daemons, fleet, idle, onOldEtcd, waiting } from "./large.ts";
import { planning } from "./planning.ts";
import { refresh, slowRefresh } from "./refreshes.ts";
import { wholeFleet } from "./whole-fleet.ts";

/** In the order in which they run: a lab's background only ever grows. */
export const WORKLOADS = [
  planning,
  oneNode,
  budget,
  stateful,
  spot,
  refresh,
  slowRefresh,
  ...[10, 100].map(enrolment),
  wholeFleet,
  ...[500, 5000].flatMap((nodes) => [fleet(nodes), idle(nodes), forecast(nodes), commands(nodes)]),
  daemons,
  waiting,
  ...[500, 5000].map(onOldEtcd),
];
