/** What goes wrong during a rollout: version 2 is a bad build, or it is sound and something else is amiss. */
import type { Instance } from "../../lab/aws/cloud.ts";
import type { App } from "../world/app.ts";
import { MINUTE, SECOND } from "../world/clock.ts";
import type { PodFault } from "../world/kubelets.ts";
import type { World } from "../world/world.ts";

export interface Particulars {
  /** The app that it strikes. */
  victim: App;
  /** From the start of the rollout. */
  afterMs: number;
  forMs: number;
}

type Trouble = (world: World, particulars: Particulars) => unknown;

export const DAEMON_SET: App = { name: "agent", kind: "DaemonSet" };
export const POOL = { pool: "apps" };
export const isVersion2 = ({ template }: Instance) => template?.version === 2;

function breaking(fault: Omit<PodFault, "apps">, appsOf = (_: World, { name }: App) => [name]): Trouble {
  return (world, { victim }) =>
    world.cloud.on("poweredOn", (instance) => {
      if (isVersion2(instance)) world.kubelets.podFaults.set(instance.id, { ...fault, apps: appsOf(world, victim) });
    });
}

export const BAD_BUILDS = {
  "nodes never join": ({ cloud, kubelets }) =>
    cloud.on("poweredOn", (each) => isVersion2(each) && kubelets.kill(each.id)),
  "no pod turns Ready": breaking({ as: "unready" }, ({ setup }) => setup.apps.map(({ name }) => name)),
  "one app never turns Ready": breaking({ as: "unready" }),
  "one app crashes": breaking({ as: "crash" }),
  "one app fails later": breaking({ as: "unready", afterMs: 45 * SECOND }),
  "one app keeps crashing": breaking({ as: "loop", afterMs: 30 * SECOND }),
  "a DaemonSet crashes": breaking({ as: "crash" }, () => [DAEMON_SET.name]),
  "a label is missing": ({ kubelets }) => {
    kubelets.labelsOf = (instance) => (isVersion2(instance) ? {} : POOL);
  },
} satisfies Record<string, Trouble>;

function outageOf(as: "crash" | "unready", appsOf = ({ name }: App) => [name]): Trouble {
  return ({ kubelets, clock }, { victim, afterMs, forMs }) =>
    clock.after(afterMs, () => {
      kubelets.outage = { as, apps: appsOf(victim), untilMs: clock.now() + forMs };
    });
}

/** These are no reason for any brake. */
export const NOISES = {
  nothing: () => {},
  blips({ api, clock, kubelets, random }, { forMs }) {
    const untilMs = clock.now() + forMs + 5 * MINUTE;
    function blip() {
      const serving = api.pods.all().filter(({ ready, stopping }) => ready && !stopping);
      const pod = serving[Math.floor(random.between(0, serving.length)) % serving.length];
      // It may have had a rough start, long ago or just now.
      if (pod && random.between(0, 1) < 0.5 && clock.now() > pod.startedAtMs + 20 * SECOND)
        api.pods.update(pod.uid, {
          restarts: 3,
          lastRun: { endedAtMs: pod.startedAtMs + 5 * SECOND, lastedMs: SECOND },
        });
      if (pod) kubelets.blip(pod, random.between(2 * SECOND, 20 * SECOND));
      if (clock.now() < untilMs) clock.after(random.between(20 * SECOND, 90 * SECOND), blip);
    }
    blip();
  },
  "an app's own bad revision"({ workloads, clock }, { victim: { name, kind }, afterMs, forMs }) {
    if (kind !== "ReplicaSet") return;
    clock.after(afterMs, () => workloads.apply({ name, revision: 2, broken: { as: "crash", revision: 2 } }));
    clock.after(afterMs + forMs, () => workloads.apply({ name, revision: 3, broken: undefined }));
  },
} satisfies Record<string, Trouble>;

/** These look like a bad build for a while. */
export const OUTAGES = {
  "new pods crash everywhere": outageOf("crash"),
  "new pods wait for a dependency": outageOf("unready"),
  "a DaemonSet's new pods crash": outageOf("crash", () => [DAEMON_SET.name]),
} satisfies Record<string, Trouble>;
