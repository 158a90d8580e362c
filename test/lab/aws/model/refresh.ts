import type { InstanceRefresh, RefreshPreferences } from "@aws-sdk/client-auto-scaling";
import { replaceRootVolume, terminate } from "./lifecycle.ts";
import { readyCount } from "./members.ts";
import { inVictimOrder } from "./scaling.ts";
import { buildKey, buildsOf } from "./templates.ts";
import type { Build, Group, Instance, LaunchSource, RunningRefresh } from "./types.ts";
import type { World } from "./world.ts";

const CAUSE = "an instance was taken out of service in response to an instance refresh";
const HOUR_MS = 3600_000;

export class Refresh implements RunningRefresh {
  readonly record: InstanceRefresh;
  readonly #world: World;
  readonly #group: Group;
  readonly #preferences: RefreshPreferences;
  readonly #launchesFirstWhenTight: boolean;
  #outdated = new Set<Instance>();
  #wanted = new Set<string>();
  #total = 0;
  /** What a checkpoint is a percentage of: every instance, whether or not it matches. */
  #groupSize = 0;
  #checkpoints: number[];
  #rolledBackFromPercent = 0;
  #rollingBack = false;
  #surge = 0;
  #cancelPause?: () => void;
  #cancelStuckTimer?: () => void;
  #cancelLimit: () => void;

  constructor(world: World, group: Group, record: InstanceRefresh, hasExplicitMaximum: boolean) {
    this.record = record;
    this.#world = world;
    this.#group = group;
    this.#preferences = record.Preferences ?? {};
    this.#launchesFirstWhenTight = hasExplicitMaximum;
    this.#checkpoints = [...(this.#preferences.CheckpointPercentages ?? [100])];
    this.#cancelLimit = world.after(14 * 24 * HOUR_MS, () => this.fail("The instance refresh ran for 14 days."));
  }

  source(): LaunchSource {
    return (!this.#rollingBack && this.record.DesiredConfiguration) || this.#group.source;
  }

  step() {
    const group = this.#group;
    if (this.record.Status === "Pending") this.#start();
    if (this.record.Status === "Cancelling") {
      this.#surge = Math.min(this.#surge, Math.max(0, group.active.size - group.desired));
      if (group.leaving.size || group.active.size > group.inService.size) return this.#surge;
      this.#end("Cancelled", "Cancelled", "The instance refresh was cancelled by the user.");
      return 0;
    }
    if (this.#cancelPause) return 0;
    if (this.#preferences.SkipMatching) this.#followAliases();
    this.#surge = this.#replace();
    return this.#surge;
  }

  cancel(waitForInstances: boolean) {
    this.#clearTimers();
    this.record.Status = "Cancelling";
    if (!waitForInstances) this.#end("Cancelled", "Cancelled", "The instance refresh was cancelled by the user.");
    this.#world.touch(this.#group);
  }

  rollBack(reason: string) {
    this.#clearTimers();
    this.#rollingBack = true;
    this.#rolledBackFromPercent = this.record.PercentageComplete ?? 0;
    this.#checkpoints = [100];
    this.record.Status = "RollbackInProgress";
    this.record.RollbackDetails = {
      RollbackReason: reason,
      RollbackStartTime: this.#world.date(),
      PercentageCompleteOnRollback: this.#rolledBackFromPercent,
      InstancesToUpdateOnRollback: this.record.InstancesToUpdate,
    };
    this.#findOutdated(true);
    this.#publish("Rollback Started");
    this.#world.touch(this.#group);
  }

  fail(reason: string) {
    if (this.#rollingBack) this.#end("RollbackFailed", "Rollback Failed", reason);
    else if (this.#preferences.AutoRollback) this.rollBack(reason);
    else this.#end("Failed", "Failed", reason);
  }

  #start() {
    Object.assign(this.record, { Status: "InProgress", StartTime: this.#world.date(), PercentageComplete: 0 });
    this.#findOutdated(Boolean(this.#preferences.SkipMatching));
    this.#publish("Started");
  }

  #findOutdated(skipMatching: boolean) {
    const { ScaleInProtectedInstances, StandbyInstances } = this.#preferences;
    this.#wanted = new Set(buildsOf(this.#world, this.source()).map((build) => this.#keyOf(build)));
    const staying = inVictimOrder(this.#world, this.#group.members).filter((instance) => this.#isStaying(instance));
    const outdated = staying.filter(
      (instance) =>
        !(skipMatching && this.#wanted.has(this.#keyOf(instance))) &&
        !(instance.protected && ScaleInProtectedInstances === "Ignore") &&
        !(instance.state === "Standby" && StandbyInstances === "Ignore"),
    );
    this.#outdated = new Set(outdated);
    this.#total = outdated.length;
    this.#groupSize = staying.length;
  }

  #keyOf(build: Build) {
    const comparesImages = this.#rollingBack || this.#world.switches.skipMatchingComparesImages;
    return buildKey(comparesImages ? build : { ...build, imageId: "" });
  }

  #followAliases() {
    const builds = buildsOf(this.#world, this.source());
    if (builds.some((build) => !this.#wanted.has(this.#keyOf(build)))) this.#findOutdated(true);
  }

  #isStaying(instance: Instance) {
    return this.#group.active.has(instance) || this.#group.pooled.has(instance) || instance.state.endsWith("Standby");
  }

  /** The fewest ready instances, and the most instances, that the group may have. */
  #bounds() {
    const { desired } = this.#group;
    const { MinHealthyPercentage = 90, MaxHealthyPercentage = 100 } = this.#preferences;
    const round = this.#world.switches.refreshRoundsHigh === "up" ? Math.ceil : Math.floor;
    const low = Math.ceil((desired * MinHealthyPercentage) / 100);
    const high = round((desired * MaxHealthyPercentage) / 100);
    if (this.record.Strategy === "ReplaceRootVolume") return { low: Math.min(low, desired - 1), high: desired };
    if (high > low) return { low, high };
    return this.#launchesFirstWhenTight ? { low, high: high + 1 } : { low: low - 1, high };
  }

  #replace() {
    const group = this.#group;
    const { switches } = this.#world;
    const halted = ["Launch", "Terminate", "InstanceRefresh"].find((process) => group.suspended.has(process));
    if (halted) return this.#wait(`Paused because the ${halted} process is suspended.`, false, this.#surge);

    const { live, standby, pooled, held } = this.#sortOutdated();
    const mayStay = Math.max(0, this.#total - Math.ceil((this.#groupSize * this.#checkpoints[0]) / 100));
    const due = () => Math.max(0, this.#outdated.size - mayStay);
    const { low, high } = this.#bounds();
    const waitsForHooks = switches.refreshWaitsForHooks && group.leaving.size > 0;
    let liveLeft = live.length;
    for (const instance of waitsForHooks ? [] : live) {
      if (!due() || readyCount(group) <= low) break;
      if (instance.state !== "InService") continue;
      this.#take(instance);
      liveLeft--;
    }
    for (const instance of standby) if (due()) this.#take(instance);
    const unready = Math.max(0, group.desired - readyCount(group));
    if (!liveLeft && !unready) for (const instance of pooled) if (due()) this.#take(instance);
    this.#report(unready);

    const surge = Math.min(high - group.desired, liveLeft, due());
    const cannotLaunch = Boolean(group.launchFailure) && group.active.size < group.desired + surge;
    if (cannotLaunch) return this.#wait(`Waiting for new instances: ${group.launchFailure}`, true, surge);
    if (unready || (due() && liveLeft && !waitsForHooks)) {
      return this.#wait("Waiting for instances to warm up before continuing.", false, surge);
    }
    if (due() && held && !liveLeft)
      return this.#wait(`Waiting for remaining instances to be available. For example: ${held}`, true);
    const isAtCheckpoint = !due() && this.#outdated.size > 0;
    if (group.leaving.size && (!isAtCheckpoint || waitsForHooks || switches.checkpointWaitsForHooks)) {
      return this.#wait("Waiting for terminating instances before continuing.", switches.hookTimeFailsRefresh, surge);
    }
    this.#reachCheckpoint();
    return 0;
  }

  #sortOutdated() {
    const [live, standby, pooled]: Instance[][] = [[], [], []];
    let held: string | undefined;
    for (const instance of this.#outdated) {
      if (instance.state === "InService" || this.#group.active.has(instance)) {
        if (!instance.protected || this.#preferences.ScaleInProtectedInstances === "Refresh") live.push(instance);
        else if (this.#preferences.ScaleInProtectedInstances === "Ignore") this.#outdated.delete(instance);
        else held ??= `${instance.id} is protected.`;
      } else if (!this.#isStaying(instance)) this.#outdated.delete(instance);
      else if (this.#group.pooled.has(instance)) pooled.push(instance);
      else if (this.#preferences.StandbyInstances === "Terminate") standby.push(instance);
      else if (this.#preferences.StandbyInstances === "Ignore") this.#outdated.delete(instance);
      else held ??= `${instance.id} is in standby.`;
    }
    return { live, standby, pooled, held };
  }

  #take(instance: Instance) {
    this.#outdated.delete(instance);
    if (this.record.Strategy === "Rolling" || instance.state !== "InService")
      return terminate(this.#world, instance, CAUSE);
    const builds = buildsOf(this.#world, this.source());
    const build = builds.find(({ type }) => type === instance.type) ?? { ...builds[0], type: instance.type };
    replaceRootVolume(this.#world, instance, build, CAUSE);
  }

  #report(unready: number) {
    const left = Math.min(this.#total, this.#outdated.size + unready);
    const share = this.#total ? 1 - left / this.#total : 1;
    this.record.InstancesToUpdate = left;
    this.record.PercentageComplete = Math.round(
      this.#rollingBack ? this.#rolledBackFromPercent * (1 - share) : 100 * share,
    );
  }

  #wait(reason: string, failsAfterAnHour: boolean, surge = 0) {
    this.record.StatusReason = reason;
    if (failsAfterAnHour)
      this.#cancelStuckTimer ??= this.#world.after(HOUR_MS, () => this.fail(`Timed out. ${reason}`));
    else this.#clearTimers();
    return surge;
  }

  #reachCheckpoint() {
    if (this.#rollingBack) return this.#end("RollbackSuccessful", "Rollback Succeeded");
    const donePercent = this.#outdated.size ? (100 * (this.#total - this.#outdated.size)) / this.#groupSize : 100;
    const reached = this.#checkpoints.findLast((percent) => percent <= donePercent);
    const { CheckpointPercentages, CheckpointDelay = 3600, BakeTime } = this.#preferences;
    this.#checkpoints = this.#checkpoints.filter((percent) => percent > donePercent);
    if (CheckpointPercentages) {
      this.#publish("Checkpoint Reached", {
        CheckpointPercentage: `${reached}`,
        CheckpointDelay: `${CheckpointDelay}`,
      });
    }
    if (this.#checkpoints.length) {
      const reason = `Waiting at the ${reached}% checkpoint for ${CheckpointDelay} seconds before continuing.`;
      return this.#pause(reason, CheckpointDelay, () => this.#world.touch(this.#group));
    }
    if (!BakeTime) return this.#succeed();
    this.record.Status = "Baking";
    this.#pause("Waiting for the bake time to end.", BakeTime, () => this.#succeed());
    this.#publish("Started Baking");
  }

  #pause(reason: string, seconds: number, then: () => void) {
    this.#wait(reason, false);
    this.#cancelPause = this.#world.after(seconds * 1000, () => {
      this.#cancelPause = undefined;
      then();
    });
  }

  #succeed() {
    this.#group.source = this.source();
    this.#end("Successful", "Succeeded");
  }

  #end(Status: InstanceRefresh["Status"], event: string, StatusReason?: string) {
    this.#clearTimers();
    this.#cancelLimit();
    Object.assign(this.record, { Status, StatusReason, EndTime: this.#world.date() });
    this.#group.refresh = undefined;
    this.#world.touch(this.#group);
    this.#publish(event);
  }

  #clearTimers() {
    this.#cancelPause?.();
    this.#cancelStuckTimer?.();
    this.#cancelPause = this.#cancelStuckTimer = undefined;
  }

  #publish(event: string, extra: object = {}) {
    const { InstanceRefreshId, AutoScalingGroupName } = this.record;
    const detail = { InstanceRefreshId, AutoScalingGroupName, ...extra };
    this.#world.publish("aws.autoscaling", `EC2 Auto Scaling Instance Refresh ${event}`, this.#group.arn, detail);
  }
}
