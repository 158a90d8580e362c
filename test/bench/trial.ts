import { isConsistentPodList } from "../lab/kube/audit.ts";
import type { Machine } from "../lab/machines.ts";
import { sleep } from "../lab/support/until.ts";
import type { Contender, Running, Setup } from "./contenders/contender.ts";
import type { Stage } from "./stage/stage.ts";
import { familyCpuSeconds, peakRssMiB } from "./stage/usage.ts";

export type Figures = Record<string, number>;

/** One run. When it is capped, its figures cover only the time up to the cap. */
export type Sample = { figures: Figures; isCapped: boolean; calls: Figures };

export function tally(names: string[]): Figures {
  const groups = Map.groupBy(names.toSorted(), (name) => name);
  return Object.fromEntries([...groups].map(([name, all]) => [name, all.length]));
}

type Terms = { scale: number; capSeconds: number; isPeer: boolean };
type Span = { fromMs: number; toMs: number };

/** For how long at least one of the spans was open. */
function coveredMs(spans: Span[]) {
  let [totalMs, reachedMs] = [0, 0];
  for (const { fromMs, toMs } of spans.toSorted((a, b) => a.fromMs - b.fromMs)) {
    totalMs += Math.max(0, toMs - Math.max(fromMs, reachedMs));
    reachedMs = Math.max(reachedMs, toMs);
  }
  return totalMs;
}

/** One contender's run of one workload: the tools with which a workload starts it, times it and takes its measure. */
export class Trial {
  readonly stage: Stage;
  readonly lab: Stage["lab"];
  running!: Running;
  /** It holds an app to no limit but a PDB. */
  readonly isPeer: boolean;
  readonly #contender: Contender;
  readonly #scale: number;
  readonly #capSeconds: number;
  #sqsCalls: string[] = [];
  #startedAtMs = 0;
  #cpuAtStart: Figures = {};
  #isCapped = false;
  #isRestarting = false;

  constructor(stage: Stage, contender: Contender, { scale, capSeconds, isPeer }: Terms) {
    this.isPeer = isPeer;
    this.stage = stage;
    this.lab = stage.lab;
    this.#contender = contender;
    this.#scale = scale;
    this.#capSeconds = capSeconds;
  }

  sized = (count: number, least = 1) => Math.max(least, Math.round(count * this.#scale));

  async startContender({ waitsForQuiet = true, ...setup }: Setup & { waitsForQuiet?: boolean } = {}) {
    if (waitsForQuiet) await this.stage.untilQuiet();
    const onSqsCall = (action: string) => this.#sqsCalls.push(action);
    this.running = await this.#contender(this.lab, { onSqsCall, ...setup });
    if (waitsForQuiet) await this.stage.untilQuiet();
  }

  /** The CPU of both processes is counted. */
  async killAndRestart(setup: Setup) {
    this.#isRestarting = true;
    this.#cpuAtStart.cpuSeconds -= this.#cpu().cpuSeconds;
    await this.running.stop();
    await this.startContender({ ...setup, waitsForQuiet: false });
    this.#isRestarting = false;
  }

  /** Time, calls and CPU count from here. */
  async startMeters() {
    await this.running.eventLoopDelay?.();
    this.lab.plane.audit.reset();
    this.lab.cloud.calls.length = 0;
    this.#sqsCalls = [];
    this.#cpuAtStart = this.#cpu();
    this.#startedAtMs = Date.now();
  }

  elapsedSeconds = (atMs = Date.now()) => (atMs - this.#startedAtMs) / 1000;

  /** Waits for the condition or the cap, and says whether the condition held. */
  async race(isDone: () => boolean) {
    while (!isDone()) {
      this.#requireAlive();
      if (this.elapsedSeconds() >= this.#capSeconds) return false;
      await sleep(50);
    }
    return true;
  }

  /** When `moments` has `count` entries, the seconds to the last of them; or else the cap. */
  async secondsUntil(count: number, moments: () => number[]) {
    this.#isCapped = !(await this.race(() => moments().length >= count));
    return this.#isCapped ? this.#capSeconds : this.elapsedSeconds(Math.max(...moments()));
  }

  /** Calls `begin`, and times the contender until it has completed the hooks of all these machines. */
  async timeRelease(machines: Machine[], begin: () => unknown) {
    const { observer } = this.lab;
    const ids = new Set(machines.map(({ id }) => id));
    const completions = () =>
      observer.closedHooks.filter(({ instanceId, how }) => how === "completed" && ids.has(instanceId));
    await this.startMeters();
    begin();
    const seconds = await this.secondsUntil(ids.size, () => completions().map(({ atMs }) => atMs));
    return { seconds, released: completions().length };
  }

  /** Stops the meters and the contender. Costs are also given for each of `work`'s nodes and pods. */
  async finish(own: Figures, work?: { nodes: number; pods: number }): Promise<Sample> {
    this.#requireAlive();
    const cpu = Object.entries(this.#cpu()).map(([name, seconds]) => [name, seconds - this.#cpuAtStart[name]]);
    const aws = [...this.lab.awsCalls().map(({ action }) => action), ...this.#sqsCalls];
    const loop = await this.running.eventLoopDelay?.();
    const figures: Figures = {
      ...own,
      ...Object.fromEntries(cpu),
      ...(loop && { loopP99Ms: loop.p99Ms, loopMaxMs: loop.maxMs }),
      readySeconds: this.running.readySeconds,
      peakRssMiB: peakRssMiB(this.running.child.process.pid),
      awsCalls: aws.length,
    };
    await this.running.stop();
    const audited = this.lab.plane.audit.stream({ user: this.running.kubeUser });
    const kube: string[] = [];
    const lists: Span[] = [];
    for await (const call of audited) {
      kube.push(`${call.verb} ${call.resource || "discovery"}`);
      if (isConsistentPodList(call)) lists.push({ fromMs: call.atMs, toMs: call.endedAtMs });
    }
    figures.listingSeconds = coveredMs(lists) / 1000;
    const { cpuSeconds, planeCpuSeconds, standInCpuSeconds } = figures;
    figures.kubeCalls = kube.length;
    figures.cpuSharePercent = (100 * cpuSeconds) / (cpuSeconds + planeCpuSeconds + standInCpuSeconds);
    if (work) Object.assign(figures, await this.#safety(work.pods), this.#isCapped ? {} : unitCosts(figures, work));
    return { figures, isCapped: this.#isCapped, calls: { ...tally(kube), ...tally(aws) } };
  }

  async #safety(pods: number): Promise<Figures> {
    const { observer, machines } = this.lab;
    // The last machine loses power a moment after its hook is completed.
    await sleep(100);
    await machines.settled();
    const apps = [...observer.apps.values()];
    return {
      cutOff: observer.cutOff.length,
      lowestAvailabilityPercent: Math.min(...apps.map((app) => (100 * app.lowestReady) / app.replicas)),
      mostPodsPercent: Math.max(...apps.map((app) => (100 * app.mostPods) / app.replicas)),
      movesPerPod: apps.reduce((sum, app) => sum + app.moves.length, 0) / pods,
    };
  }

  #cpu(): Figures {
    return {
      cpuSeconds: familyCpuSeconds(this.running.child.process.pid),
      planeCpuSeconds: this.stage.controlPlaneCpuSeconds(),
      storeCpuSeconds: this.stage.controlPlaneCpuSeconds(/etcd|apiserver/),
      standInCpuSeconds: this.stage.standInCpuSeconds(),
    };
  }

  #requireAlive() {
    if (!this.lab.plane.isUp) throw new Error("the API server exited, perhaps for want of memory");
    const { isRunning, stdout, stderr } = this.running.child;
    if (!isRunning && !this.#isRestarting)
      throw new Error(`the contender exited:\n${`${stdout}${stderr}`.slice(-2000)}`);
  }
}

function unitCosts({ kubeCalls, awsCalls, cpuSeconds }: Figures, { nodes, pods }: { nodes: number; pods: number }) {
  return {
    kubeCallsPerPod: kubeCalls / pods,
    kubeCallsPerNode: kubeCalls / nodes,
    awsCallsPerNode: awsCalls / nodes,
    cpuMsPerNode: (1000 * cpuSeconds) / nodes,
  };
}
