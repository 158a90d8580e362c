/** Makes a forecast, runs the rollout, and compares the two. */
import { readStatus } from "../../../src/commands/status.ts";
import { DRAIN, READY } from "../fixture.ts";
import { group, rolloutFixture } from "../rollouts/fixture.ts";
import { type CheckedWorld, type Command, Operator, pass, run } from "../rollouts/operator.ts";
import type { App } from "../world/app.ts";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import { historyOf } from "../world/controls.ts";
import type { Fleet } from "./fleets.ts";

export const dryRun = (command: Command): Command => ({ ...command, typed: { ...command.typed, dryRun: "true" } });

export const STATUS: Command = {
  start: async (_, session, terminal: never) => terminal.result(await readStatus(session)),
  table: {},
  typed: {},
};

async function worldOf({ seed, nodes, apps, kind, bootMs, switches, deregistrationSeconds, ...fleet }: Fleet) {
  const hooks = fleet.gatesLaunch ? [DRAIN, READY] : [DRAIN];
  const options = { desired: 0, max: 4 * nodes, hooks, warmupSeconds: fleet.warmupSeconds };
  const names = kind === "cutover" ? ["blue", "green"] : ["blue"];
  const groups = names.map((name) => group(name, { ...options, targetGroups: deregistrationSeconds ? [name] : [] }));
  const pods = apps.reduce((sum, { replicas = 1 }) => sum + replicas, 0);
  const nodeSize = { podsPerNode: Math.ceil((1.5 * pods) / nodes) + 4 };
  const world = await rolloutFixture(groups, { apps: [], seed, switches, nodeSize, deregistrationSeconds });
  const { cloud, kubelets, random, workloads } = world;
  const varyBoot = () => {
    kubelets.boot = { registerMs: bootMs * 0.6, readyMs: random.between(bootMs * 0.85, bootMs * 1.15) };
  };
  varyBoot();
  cloud.on("poweredOn", varyBoot);
  cloud.setDesired("blue", nodes);
  await pass(world, 5 * MINUTE);
  for (const app of apps) workloads.apply(app);
  const isUp = ({ name, replicas }: App) => workloads.podsOf(name).filter(({ ready }) => ready).length === replicas;
  await pass(world, 15 * MINUTE, () => apps.every(isUp));
  await pass(world, MINUTE);
  return world;
}

/** A pod on a machine that is off looks Ready for a while, and serves nobody. */
export function watchLowestReady({ api, cloud, clock, workloads, kubelets }: CheckedWorld) {
  const lowest = new Map<string, number>();
  function look(name: string) {
    const serves = ({ ready, stopping, nodeName }) =>
      ready && !stopping && kubelets.isAlive(api.nodeNamed(nodeName)?.instanceId);
    lowest.set(name, Math.min(lowest.get(name) ?? Infinity, workloads.podsOf(name).filter(serves).length));
  }
  const lookAtAll = () => workloads.apps.keys().forEach(look);
  api.pods.listeners.add(({ before, after }) => look((after ?? before).labels.app));
  cloud.on("poweredOff", () => clock.after(0, lookAtAll));
  lookAtAll();
  return lowest;
}

/** Only trying would show that such an app's new pods fail, or that its pods cannot be patched. */
const hidesItsFault = ({ broken, webhook }: App) => !!broken?.newPods || !!webhook;

export async function playForecast(fleet: Fleet) {
  const world = await worldOf(fleet);
  const { clock, simulation } = world;
  const planner = new Operator(world, dryRun(fleet.command));
  const plan = await planner.ended();
  const lowest = watchLowestReady(world);

  const startedAtMs = clock.now();
  const operator = new Operator(world, fleet.command);
  await pass(world, plan.estimate.seconds * SECOND * fleet.statusShare + 10 * SECOND, () => operator.isDead);
  const askedAtMs = clock.now();
  const status = operator.isDead ? undefined : await run(world, STATUS);
  await pass(
    world,
    fleet.isTroubled ? 2 * plan.estimate.seconds * SECOND + 20 * MINUTE : 12 * HOUR,
    () => operator.isDead,
  );
  const endedAtMs = clock.now();
  const isDone = operator.ending?.result === "done";
  operator.kill();
  await pass(world, 2 * MINUTE);

  const nameIn = (text: string) => /\/([a-z-]+\d*)/.exec(text)?.[1];
  const foreseen = new Set([
    ...plan.apps.filter(({ waitsFor }) => waitsFor.length > 0).map(({ name }) => nameIn(`/${name}`)),
    ...plan.findings.filter(({ code }) => code === "local-data").map(({ text }) => nameIn(text)),
  ]);
  const holds = simulation.reports.filter(({ event, app }) => event === "Blocked" && app !== undefined);
  const held = [...Map.groupBy(holds, ({ app }) => nameIn(app))].map(([name, [first]]) => ({ name, text: first.text }));
  const isKnowable = ({ name }) => !hidesItsFault(world.workloads.apps.get(name));
  const judged = plan.apps.filter(({ keeps, kind }) => keeps !== null && kind !== "Pod");
  const { rollouts: summaries = [] } = historyOf(world);
  const [summary] = summaries;
  return {
    ...{ world, plan, status, isDone, lowest, summaries, writes: planner.writes },
    seconds: (endedAtMs - startedAtMs) / SECOND,
    secondsLeft: (endedAtMs - askedAtMs) / SECOND,
    judgedApps: judged.length,
    exactApps: judged.filter(({ name, keeps }) => lowest.get(name) === keeps).length,
    fellBelow: judged
      .filter(({ name, keeps }) => lowest.get(name) < keeps)
      .map(({ name, keeps }) => `${name} fell to ${lowest.get(name)}, and was to keep ${keeps}`),
    misreported: Object.entries(summary?.apps ?? {})
      .map(([text, [ready]]) => ({ name: nameIn(text), ready }))
      .filter(({ name, ready }) => lowest.get(name) !== ready)
      .map(({ name, ready }) => `${name} fell to ${lowest.get(name)}, and the summary says ${ready}`),
    held: held.filter(isKnowable).length,
    unforeseen: held.filter((hold) => isKnowable(hold) && !foreseen.has(hold.name)).map(({ text }) => text),
  };
}
