/** Random rollouts onto a build that is bad, or only seems so, and what the verdict on it has to be. */
import * as fc from "fast-check";
import { BuildChecker } from "../checker/builds.ts";
import { DRAIN, READY } from "../fixture.ts";
import { happen } from "../incidents.ts";
import { group, rolloutFixture } from "../rollouts/fixture.ts";
import { Operator, pass } from "../rollouts/operator.ts";
import type { App } from "../world/app.ts";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import type { Setup } from "../world/world.ts";
import { ROLLOUTS, type Rollout, WAYS_BACK } from "./rollouts.ts";
import { BAD_BUILDS, DAEMON_SET, isVersion2, NOISES, OUTAGES, POOL } from "./troubles.ts";

const TROUBLES = { ...BAD_BUILDS, ...NOISES, ...OUTAGES };
const oneOf = <Table extends object>(table: Table) => fc.constantFrom(...(Object.keys(table) as (keyof Table)[]));

const app = fc
  .tuple(
    fc.constantFrom<Partial<App>>(
      ...[1, 2, 3, 6, 8].map((replicas) => ({ kind: "ReplicaSet", replicas }) as const),
      { kind: "ReplicaSet", replicas: 6, budgets: [1] },
      { kind: "ReplicaSet", replicas: 8, budgets: [{ minAvailable: 1 }] },
      { kind: "ReplicaSet", replicas: 3, maxSurge: { count: 0 }, maxUnavailable: { count: 1 } },
      { kind: "Rollout", replicas: 4 },
      { kind: "StatefulSet", replicas: 3 },
      { kind: "StatefulSet", replicas: 1 },
    ),
    fc.record({ startMs: fc.constantFrom(2 * SECOND, 20 * SECOND), stopMs: fc.constantFrom(SECOND, 20 * SECOND) }),
    // So that some apps are not on the first node to leave.
    fc.option(fc.nat(5)),
  )
  .map(([traits, times, node]) => ({ ...traits, ...times, node }));

export const buildScenarios = fc.record({
  rollout: oneOf(ROLLOUTS),
  trouble: fc.oneof(oneOf(BAD_BUILDS), oneOf({ ...NOISES, ...OUTAGES })),
  wayBack: oneOf(WAYS_BACK),
  nodes: fc.integer({ min: 2, max: 6 }),
  apps: fc.array(app, { minLength: 1, maxLength: 3 }),
  /** The ASG has little more room than its pods need. */
  isFull: fc.boolean(),
  /** An instance of the old build is still booting as the rollout begins. */
  hasLatecomer: fc.constantFrom(false, false, true),
  gatesLaunch: fc.constantFrom(false, false, true),
  afterMs: fc.constantFrom(0, 20 * SECOND, 2 * MINUTE),
  forMs: fc.constantFrom(MINUTE, 150 * SECOND, 3 * MINUTE, 6 * MINUTE, 30 * MINUTE),
  /** When the leader is killed, if it is. */
  killMs: fc.option(
    fc.integer({ min: 0, max: 600 }).map((seconds) => seconds * SECOND),
    { freq: 2 },
  ),
  seed: fc.noShrink(fc.nat()),
  switches: fc.record({
    refreshWaitsForHooks: fc.boolean(),
    checkpointWaitsForHooks: fc.boolean(),
    hookTimeFailsRefresh: fc.boolean(),
    skipMatchingComparesImages: fc.boolean(),
    secondCancel: fc.constantFrom("ends", "ignored", "refused"),
    victimOrder: fc.constantFrom("oldestFirst", "newestFirst"),
    refreshRoundsHigh: fc.constantFrom("down", "up"),
    pendingMs: fc.constantFrom(0, 20 * SECOND),
  }),
});

export type BuildScenario = (typeof buildScenarios extends fc.Arbitrary<infer Value> ? Value : never) &
  Pick<Setup, "tamper" | "policy">;

function setupOf({
  apps: traits,
  nodes,
  isFull,
  trouble,
  seed,
  switches,
  tamper,
  policy,
}: BuildScenario): Partial<Setup> {
  const pods = traits.reduce((sum, { replicas }) => sum + replicas, 0);
  const apps = traits.map(({ node, ...rest }, index): App => {
    const on = node === null || isFull ? undefined : Array(rest.replicas).fill(node % nodes);
    return {
      name: `app${index}`,
      on,
      ...rest,
      ...(index === 0 && trouble === "a label is missing" && { nodeSelector: POOL }),
    };
  });
  // Each node has a DaemonSet's pod, and room for one copy.
  const nodeSize = { podsPerNode: isFull ? Math.ceil(pods / nodes) + 2 : 30 };
  return { apps: [...apps, DAEMON_SET], nodeSize, nodeLabels: () => POOL, seed, switches, tamper, policy };
}

/** Rejects with a `Breach` if lastcall breaks a promise. */
export async function playBuild(scenario: BuildScenario) {
  const { nodes, trouble, gatesLaunch, killMs, afterMs, forMs } = scenario;
  const hooks = gatesLaunch ? [DRAIN, READY] : [DRAIN];
  const world = await rolloutFixture([group("blue", { desired: nodes, max: 20, hooks })], setupOf(scenario));
  const rollout: Rollout = ROLLOUTS[scenario.rollout];
  await pass(world, 5 * MINUTE);
  const checker = new BuildChecker(world, rollout.group ?? "blue");
  const isAllNew = () => world.instances().every(isVersion2) && checker.isAtRest();

  if (scenario.hasLatecomer && rollout.group === undefined && !rollout.command) {
    world.cloud.setDesired("blue", nodes + 1);
    await pass(world, world.setup.switches.pendingMs + 10 * SECOND);
  }
  TROUBLES[trouble](world, { victim: world.workloads.apps.get("app0"), afterMs, forMs });
  world.simulation.note(`INCIDENT ${scenario.rollout}, ${trouble}`);
  rollout.start?.(world);
  let operator = rollout.command && new Operator(world, rollout.command);
  if (killMs !== null)
    world.clock.after(killMs, () => happen(world, { kind: "kill", pick: 0, variant: 0, forMs: 0, afterMs: 0 }));

  if (trouble in BAD_BUILDS) {
    await checker.requireStop(() => !!operator?.isDead);
    operator?.kill();
    await rollout.stop?.(world);
    world.simulation.note(`INCIDENT ${scenario.wayBack}`);
    const failure = rollout.undo ? void (await rollout.undo(world)) : await WAYS_BACK[scenario.wayBack](world);
    await checker.requireBack(failure, scenario.switches.secondCancel !== "ends");
  } else {
    await pass(world, afterMs + forMs + 5 * MINUTE, isAllNew);
    await checker.requireNoBrake(trouble in OUTAGES);
    // A command halts when the brake fires, or when a pod cannot start for long.
    for (let runs = 0; operator && runs < 2 && (await operator.ended())?.result !== "done"; runs++) {
      await pass(world, MINUTE);
      await pass(world, HOUR, () => !world.cloud.group("blue").refresh);
      operator = new Operator(world, rollout.command);
    }
    await checker.requireEnd(isAllNew);
  }
  world.simulation.tally.set(`judged: ${trouble}`, 1).set(`judged: ${scenario.rollout}`, 1);
  return world.simulation;
}
