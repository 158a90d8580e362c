/** What a rollout onto a bad build, or onto a sound one in troubled times, has to come to. */
import type { Brake } from "../../../src/core/verdict/brake.ts";
import { leftoversIn, type RolloutFixture } from "../rollouts/fixture.ts";
import { pass } from "../rollouts/operator.ts";
import { type App, isPerNode } from "../world/app.ts";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import { brakesOf, overrule } from "../world/controls.ts";
import { budgetsOf, fewestAvailable, fewestUnder, mostCopies } from "./limits.ts";
import type { Promised } from "./rule.ts";

/** Two join timeouts after the slowest rollout has reached the last node. */
const STOPS_WITHIN_MS = HOUR;
/** A brake must not lift by itself in this time, which is longer than any of its own waits. */
const LEFT_ALONE_MS = 25 * MINUTE;
/** From five minutes after an outage: a back-off, and the time for which a pod has to be Ready. */
const LIFTS_WITHIN_MS = 5 * MINUTE;

export class BuildChecker {
  readonly #world: RolloutFixture;
  readonly #group: string;
  readonly #apps: App[];
  readonly #limits = new Map<string, number>();
  #mayHaveFired = false;
  #isExcused = false;
  readonly #lowestReady = new Map<string, number>();

  /** `group` has the new nodes. */
  constructor(world: RolloutFixture, group: string) {
    this.#world = world;
    this.#group = group;
    this.#apps = [...world.workloads.apps.values()].filter((app) => !isPerNode(app));
    for (const app of this.#apps) {
      const own = fewestAvailable(world, app, world.workloads.podsOf(app.name)[0]);
      this.#limits.set(app.name, Math.max(own, ...budgetsOf(app).map((budget) => fewestUnder(budget, app.replicas))));
    }
    world.api.pods.listeners.add(() => {
      for (const { name } of this.#apps)
        this.#lowestReady.set(name, Math.min(this.#lowestReady.get(name) ?? Infinity, this.#readyCount(name)));
    });
  }

  /** No instance is on its way in or out, and every app is whole. */
  isAtRest() {
    const { cloud } = this.#world;
    return (
      cloud.groups().every(({ refresh, members, desired }) => !refresh && members.size === desired) &&
      this.#world.instances().every(({ state }) => state === "InService") &&
      this.#apps.every(({ name, replicas }) => this.#readyCount(name) === replicas)
    );
  }

  /** A command that gives up by itself has stopped the rollout too. */
  async requireStop(hasHalted: () => boolean) {
    const world = this.#world;
    const isStopped = () =>
      this.#said("BrakeApplied").length + this.#said("BadImage").length > 0 ||
      hasHalted() ||
      this.#isHeldForJoins() ||
      this.#isHeldForMisfit();
    if (!(await pass(world, STOPS_WITHIN_MS, isStopped)))
      await this.#breach("bad-builds-stop", `nothing has stopped the rollout of ${this.#group}`);
    await pass(world, LEFT_ALONE_MS);
    if (this.#said("BrakeLifted").some(({ text }) => text.includes("recovered")))
      await this.#breach("bad-builds-stop", "the brake lifted, although the build is as bad as before");
    await this.#requireLimits();
  }

  async requireBack(failure: string | undefined, ignoresSecondCancel: boolean) {
    const world = this.#world;
    if (
      failure?.includes("AWS launches only the failed build") &&
      ignoresSecondCancel &&
      this.#canOnlyLaunchBadBuild()
    ) {
      world.simulation.tally.set(
        "rollbacks left to a person: AWS launches only the bad build until a held node has left",
        1,
      );
      return this.#requireLimits();
    }
    if (failure) await this.#breach("the-way-back-works", failure);
    const isBack = () => this.isAtRest() && world.instances().every(({ template }) => template.version !== 2);
    if (!(await pass(world, 2 * HOUR, isBack)))
      await this.#breach("the-way-back-works", "a node of the bad build is left, or an app is not whole");
    await this.#requireLimits();
    await this.#requireNothingLeft("the-way-back-works");
  }

  async requireNoBrake(mayHaveFired: boolean) {
    const isOff = () => brakesOf(this.#world).every((brake) => brake.stage !== "stopped" || this.#leftNoTrace(brake));
    if (!(await pass(this.#world, LIFTS_WITHIN_MS, isOff)))
      await this.#breach("brakes-have-cause", "the brake is still on, and the build is sound");
    this.#mayHaveFired = mayHaveFired;
  }

  async requireEnd(isDone: () => boolean) {
    const hasEnded = await pass(this.#world, 3 * HOUR, () => isDone() || this.#hasAwsGivenUp());
    const alarms = [...this.#said("BrakeApplied"), ...this.#said("BadImage")];
    if (alarms.length > 0 && !this.#mayHaveFired) await this.#breach("brakes-have-cause", alarms[0].text);
    if (!hasEnded) await this.#breach("brakes-have-cause", "the rollout of a sound build has not finished");
    if (isDone()) await this.#requireNothingLeft("brakes-have-cause");
  }

  /**
   * A pod that can have no copy has to leave the failed node to serve again. If the outage ends just then, nothing can
   * tell that from a cure by the move, and a person decides.
   */
  #leftNoTrace({ at, workloads }: Brake) {
    const world = this.#world;
    const app = this.#apps.find(({ name }) => workloads[0].name.endsWith(`/${name}`));
    const [pod] = app ? world.workloads.podsOf(app.name) : [];
    if (pod === undefined || mostCopies(world, app, pod) > 0 || !world.kubelets.outage) return false;
    const hasEndedWithTheMove = world.kubelets.outage.untilMs < at + app.stopMs + 2 * app.startMs + 15 * SECOND;
    if (hasEndedWithTheMove && !this.#isExcused) {
      this.#isExcused = true;
      world.simulation.tally.set("brakes left to a person: the outage ended as a pod with no copy moved back", 1);
      overrule(world, this.#group);
    }
    return hasEndedWithTheMove;
  }

  /** Its plain cancellation waits for a node that waits for a sound one, and the ASG cannot be pointed back before it ends. */
  #canOnlyLaunchBadBuild() {
    const { Status, DesiredConfiguration } = this.#world.cloud.group("blue").refresh?.record ?? {};
    return Status === "Cancelling" && DesiredConfiguration !== undefined;
  }

  /** A launch hook abandons the nodes whose DaemonSets do not start, and the refresh is then cancelled. */
  #hasAwsGivenUp() {
    return this.#mayHaveFired && this.#said("RefreshCancelled").length > 0 && this.isAtRest();
  }

  /** An ASG that is scaled to zero has no rollout to cancel. Its nodes are held, and a person is told. */
  #isHeldForJoins() {
    const { instancesOf } = this.#world.cloud;
    const hasNodes = instancesOf
      .call(this.#world.cloud, this.#group)
      .some(({ state, id }) => state === "InService" && this.#world.api.nodeOf(id)?.ready);
    return (
      this.#group !== "blue" && (!hasNodes || this.#said("JoinFailed").length > 0) && this.#said("Blocked").length > 0
    );
  }

  /** Nothing says that an ASG that is scaled to zero is to be succeeded by one like it, so no other ASG is closed for that. */
  #isHeldForMisfit() {
    const { cloud, api } = this.#world;
    const lacksLabel = cloud.instancesOf(this.#group).every(({ id }) => api.nodeOf(id)?.labels.pool === undefined);
    const isTold = this.#said("Blocked").some(({ text }) => text.includes(this.#apps[0].name));
    return cloud.group("blue").desired === 0 && lacksLabel && isTold;
  }

  /** Whether its pods were evicted or failed on the bad build. */
  async #requireLimits() {
    for (const app of this.#apps) {
      const [lowest = Infinity, limit] = [this.#lowestReady.get(app.name), this.#limits.get(app.name)];
      if (lowest < limit)
        await this.#breach("apps-keep-limits", `${app.name} was down to ${lowest} Ready, and has to keep ${limit}`);
    }
  }

  async #requireNothingLeft(promised: Promised) {
    const world = this.#world;
    const left = () => [...leftoversIn(world), ...brakesOf(world).map(({ stage }) => `a brake that is ${stage}`)];
    if (!(await pass(world, 15 * MINUTE, () => left().length === 0)))
      await this.#breach(promised, `still there: ${left()}`);
  }

  #readyCount(name: string) {
    return this.#world.workloads.podsOf(name).filter(({ ready, stopping }) => ready && !stopping).length;
  }

  #said(wanted: string) {
    return this.#world.simulation.reports.filter(({ event }) => event === wanted);
  }

  async #breach(promised: Promised, text: string) {
    this.#world.simulation.breach(promised, text);
    await pass(this.#world, 0);
  }
}
