import { type Cloud, TERMINATING } from "../aws/cloud.ts";
import type { Machines } from "../machines.ts";

/** From when a node's time ran, and until when. */
export type Countdown = { cause: "hook" | "spot" | "health"; fromMs: number; untilMs: number; closedAtMs?: number };

type Entry = { atMs: number; wantsNodes: boolean; bestEffort: string[]; retaining: string[] };
type Membership = { isOurs(group: string, hook: string): boolean; isOfCluster(group: string): boolean };

const SPOT_NOTICE_MS = 120_000;

/** What was true in AWS, and when. It comes from the simulator, which has no lag. */
export class Account {
  readonly #cloud: Cloud;
  readonly #machines: Machines;
  readonly #membership: Membership;
  readonly #instances = new Map<string, { id: string; group?: string; offAtMs?: number }>();
  readonly #countdowns = new Map<string, Countdown[]>();
  readonly #entries: Entry[] = [];
  #lookedAtMs = Date.now();
  /** A change of tags or of desired capacity has no event of its own. */
  readonly #timer = setInterval(() => this.note(), 50).unref();

  constructor(cloud: Cloud, machines: Machines, membership: Membership) {
    this.#cloud = cloud;
    this.#machines = machines;
    this.#membership = membership;
    cloud.on("poweredOn", ({ id, groupName }) => this.#instances.set(this.#nodeOf(id), { id, group: groupName }));
    cloud.on("poweredOff", ({ id }) =>
      Object.assign(this.#instances.get(this.#nodeOf(id)) ?? {}, { offAtMs: Date.now() }),
    );
    cloud.on("hookOpened", ({ instanceId, groupName, hookName, transition }) => {
      if (transition !== TERMINATING || !membership.isOurs(groupName, hookName)) return;
      const { timeoutSeconds } = cloud.group(groupName).hooks.get(hookName);
      this.#start(instanceId, "hook", Date.now() + Math.min(48 * 3600, 100 * timeoutSeconds) * 1000);
    });
    cloud.on("hookClosed", ({ instanceId, groupName, hookName, transition, result }) => {
      this.note();
      if (transition !== TERMINATING || result !== "CONTINUE" || !membership.isOurs(groupName, hookName)) return;
      const hook = this.#countdowns.get(this.#nodeOf(instanceId))?.findLast(({ cause }) => cause === "hook");
      if (hook) hook.closedAtMs = Date.now();
    });
    cloud.on("message", ({ body }) => {
      const { "detail-type": type, time, detail } = JSON.parse(body);
      if (type === "EC2 Spot Instance Interruption Warning")
        this.#start(detail["instance-id"], "spot", Date.parse(time) + SPOT_NOTICE_MS, Date.parse(time));
      if (type === "AWS Health Event")
        this.#start(detail.affectedEntities[0].entityValue, "health", Date.parse(detail.startTime));
    });
  }

  instanceOf = (node: string) => this.#instances.get(node)?.id;

  countdownsOf = (node: string, atMs: number) =>
    (this.#countdowns.get(node) ?? []).filter(({ fromMs }) => fromMs <= atMs);

  /** The power can go within a millisecond of a release, which that must not excuse. */
  isOff = (node: string, atMs: number) => this.#instances.get(node)?.offAtMs < atMs;

  /** lastcall's role is deleted after its queue, and every pod that is still running then is cut off. */
  queueDeletedAtMs = Infinity;

  isBestEffort = (node: string, atMs: number) => this.#at(atMs)?.bestEffort.includes(this.#instances.get(node)?.group);

  retains = (node: string, atMs: number) => this.#at(atMs)?.retaining.includes(this.#instances.get(node)?.group);

  /** For how long no ASG of the cluster had wanted a node. */
  unwantedMs(atMs: number): number {
    const entries = this.#entries.filter((entry) => entry.atMs <= atMs);
    const first = entries[entries.findLastIndex(({ wantsNodes }) => wantsNodes) + 1];
    return first ? atMs - first.atMs : 0;
  }

  note() {
    const groups = this.#cloud.groups().filter(({ name }) => this.#membership.isOfCluster(name));
    const namesOf = (holds: (group: (typeof groups)[0]) => boolean) => groups.filter(holds).map(({ name }) => name);
    const state = {
      wantsNodes: groups.length === 0 || groups.some(({ desired }) => desired > 0),
      bestEffort: namesOf(({ tags }) => tags.get("lastcall/drain")?.value === "best-effort"),
      retaining: namesOf(
        ({ settings }) => settings.InstanceLifecyclePolicy?.RetentionTriggers?.TerminateHookAbandon === "retain",
      ),
    };
    const { atMs: _, ...last } = this.#entries.at(-1) ?? {};
    // It happened at some time since the last look, so it is dated by that look.
    if (JSON.stringify(state) !== JSON.stringify(last)) this.#entries.push({ atMs: this.#lookedAtMs, ...state });
    this.#lookedAtMs = Date.now();
  }

  stop() {
    clearInterval(this.#timer);
  }

  #at = (atMs: number) => this.#entries.findLast((entry) => entry.atMs <= atMs);
  #nodeOf = (id: string) => this.#machines.of({ id }).node;

  #start(id: string, cause: Countdown["cause"], untilMs: number, fromMs = Date.now()) {
    const node = this.#nodeOf(id);
    this.#countdowns.set(node, [...(this.#countdowns.get(node) ?? []), { cause, fromMs, untilMs }]);
  }
}
