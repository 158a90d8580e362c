import type { Loop } from "../cache/loop.ts";
import type { Settings } from "../core/model/policy.ts";
import type { Ports } from "../core/model/ports.ts";
import type { ServerClock } from "../runtime/server-clock.ts";
import type { Watchdog } from "../runtime/watchdog.ts";

export interface Context extends Loop, Ports, Settings {
  clock: ServerClock;
  watchdog: Watchdog;
}
