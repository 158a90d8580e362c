/** Operators and agents for a random run. They come from a stream of their own, so that they shift no other draw of a seed. */
import type { App } from "./world/app.ts";
import { SECOND } from "./world/clock.ts";
import type { NodeApp } from "./world/operators.ts";
import { Random } from "./world/random.ts";
import type { Setup } from "./world/world.ts";

const NODE_APPS: readonly NodeApp[] = [
  { name: "engine", kind: "Custom", agent: "node", stopMs: 5 * SECOND },
  { name: "guarded", kind: "Custom", agent: "node", isGuarded: true },
  { name: "helper" },
];

export function withOperators(setup: Setup): Setup {
  const random = new Random(Math.imul(setup.seed ?? 1, 2_654_435_761));
  const apps = setup.apps.map((app): App => {
    const isOperated = (app.kind === "StatefulSet" || app.kind === "Custom") && random.chance(0.4);
    return isOperated ? { ...app, restartsOnCordon: true } : app;
  });
  const shipper: App = {
    name: "logs",
    kind: "DaemonSet",
    agent: "logs",
    critical: random.chance(0.5),
    avoidsTaints: random.chance(0.5),
  };
  const nodeApps = NODE_APPS.filter(() => random.chance(0.07));
  return { ...setup, apps: random.chance(0.2) ? [...apps, shipper] : apps, nodeApps };
}
