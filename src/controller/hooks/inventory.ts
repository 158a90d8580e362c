import PQueue from "p-queue";
import { reportFailure } from "../../cache/loop.ts";
import { failureOf } from "../../core/model/errors.ts";
import type { GroupListing } from "../../core/model/fleet.ts";
import { type Group, type Hook, type Instance, isRefreshActive, type Refresh } from "../../core/model/fleet.ts";
import { hasOwnTag, hasTag, isOurHook } from "../../core/model/ownership.ts";
import { MINUTE_MS, SECOND_MS } from "../../core/model/time.ts";
import { Batcher, throwFirstFailure } from "../../runtime/batcher.ts";
import { Listeners } from "../../runtime/listeners.ts";
import type { Context } from "../context.ts";

/** A group that carries the cluster's tag. */
export interface KnownGroup {
  group: Group;
  hooks: readonly Hook[];
  ourHooks: readonly Hook[];
  refresh: Refresh | undefined;
  detailsReadAtMs: number;
}

export function hasOurHook(known: KnownGroup | undefined, hookName: string): boolean {
  return known?.ourHooks.some(({ name }) => name === hookName) ?? false;
}

/** A quiet group's hooks and refresh are read less often: they cost two calls a group, from a shared quota. */
const QUIET_DETAILS_EVERY_MS = 2 * MINUTE_MS;

/** With many groups it is longer still, so that they cost two calls a second in all. */
const QUIET_DETAILS_FOR_EACH_MS = SECOND_MS;
/** A sweep of thousands of groups must not fill the line in which a new hook's confirmation waits. */
const GROUPS_AT_ONCE = 8;

/** The tagged groups and their instances, as Auto Scaling last described them. */
export class Inventory {
  readonly instanceChanged = new Listeners<[instanceId: string]>();
  readonly groupChanged = new Listeners<[groupName: string]>();
  /** The first sweep announces each group as it is read, which is too early for whatever waits on `known`. */
  readonly becameKnown = new Listeners<[]>();
  /** False until the first list of groups: before that, an instance's absence means nothing. */
  known = false;
  /** Since when AWS has not let us list the groups. Being throttled shows that it can be reached. */
  cutOffSinceMs: number | undefined;

  readonly #context: Context;
  readonly #groups = new Map<string, KnownGroup>();
  readonly #instances = new Map<string, { instance: Instance; firstSeenAtMs: number }>();
  /** Which read last spoke of each instance or group, so that a slow reply never overwrites a later one. */
  readonly #lastRead = new Map<string, number>();
  #reads = 0;
  readonly #byGroup = new Map<string, readonly Instance[]>();
  /** The groups of which `#byGroup` is out of date. */
  readonly #regroup = new Set<string>();
  readonly #sweeps = new Batcher(() => this.#sweep());
  readonly #instanceReads = new Batcher<string>((ids) => this.#readInstances(ids));
  readonly #groupReads = new Batcher<string>((names) => this.#readGroups(names));

  constructor(context: Context) {
    this.#context = context;
  }

  groups(): KnownGroup[] {
    return [...this.#groups.values()];
  }

  group(name: string | undefined): KnownGroup | undefined {
    return this.#groups.get(name ?? "");
  }

  isOurs(groupName: string | undefined): boolean {
    const known = this.group(groupName);
    const { tag, tagIsExplicit } = this.#context.ownership;
    return known !== undefined && (known.ourHooks.length > 0 || (tagIsExplicit && hasOwnTag(known.group.tags, tag)));
  }

  instance(id: string | undefined): Instance | undefined {
    return this.#instances.get(id ?? "")?.instance;
  }

  firstSeenAtMs(id: string): number | undefined {
    return this.#instances.get(id)?.firstSeenAtMs;
  }

  instances(): Instance[] {
    return Array.from(this.#instances.values(), ({ instance }) => instance);
  }

  /** The same array until one of them is read again. */
  instancesOf(groupName: string): readonly Instance[] {
    if (this.#regroup.size > 0) {
      const changed = this.instances().filter((instance) => this.#regroup.has(instance.groupName));
      for (const name of this.#regroup) this.#byGroup.delete(name);
      for (const [name, own] of Map.groupBy(changed, (instance) => instance.groupName)) this.#byGroup.set(name, own);
      this.#regroup.clear();
    }
    return this.#byGroup.get(groupName) ?? [];
  }

  sweep(): Promise<void> {
    return this.#sweeps.add();
  }

  rereadGroup(name: string): Promise<void> {
    return this.#groupReads.add(name);
  }

  rereadInstance(id: string): Promise<void> {
    return this.#instanceReads.add(id);
  }

  async #sweep(): Promise<void> {
    const { fleet, ownership, clock } = this.#context;
    const read = ++this.#reads;
    const listings = await fleet.groupsTagged(ownership.tag).catch((error: unknown) => {
      this.cutOffSinceMs = failureOf(error)?.kind === "throttled" ? undefined : (this.cutOffSinceMs ?? clock.now());
      throw error;
    });
    this.cutOffSinceMs = undefined;
    const names = new Set(listings.map(({ group }) => group.name));
    for (const name of this.#groups.keys()) if (!names.has(name)) this.#storeGroup(name, undefined, read);

    const listed = new Set<string>();
    const unread = new Set(names);
    const line = new PQueue({ concurrency: GROUPS_AT_ONCE });
    const quietForMs = Math.max(QUIET_DETAILS_EVERY_MS, listings.length * QUIET_DETAILS_FOR_EACH_MS);
    const readGroup = async ({ group, instances }: GroupListing): Promise<void> => {
      const members = group.hasWarmPool ? [...instances, ...(await fleet.warmPool(group.name))] : instances;
      const known = this.#groups.get(group.name);
      const isQuiet =
        known?.group.createdAtMs === group.createdAtMs &&
        !isRefreshActive(known.refresh) &&
        clock.now() < known.detailsReadAtMs + quietForMs &&
        members.every(
          ({ id, lifecycle }) => this.instance(id)?.lifecycle.name === lifecycle.name && lifecycle.hook !== "open",
        );
      const details = isQuiet ? known : await this.#details(group.name);
      this.#storeGroup(group.name, { ...details, group }, read);
      for (const instance of members) {
        listed.add(instance.id);
        this.#storeInstance(instance.id, instance, read);
      }
      unread.delete(group.name);
    };
    const isWaiting = ({ instances }: GroupListing): boolean =>
      instances.some(({ lifecycle }) => lifecycle.hook === "open");
    const waitingFirst = listings.toSorted((a, b) => Number(isWaiting(b)) - Number(isWaiting(a)));
    const outcomes = await Promise.allSettled(waitingFirst.map((listing) => line.add(() => readGroup(listing))));
    for (const { id, groupName } of this.instances()) {
      if (!listed.has(id) && !unread.has(groupName)) this.#storeInstance(id, undefined, read);
    }
    for (const [key, lastRead] of this.#lastRead) if (lastRead < read) this.#lastRead.delete(key);
    if (!this.known) {
      this.known = true;
      this.becameKnown.emit();
    }
    throwFirstFailure(outcomes);
  }

  async #details(groupName: string): Promise<Omit<KnownGroup, "group">> {
    const { fleet, ownership, clock } = this.#context;
    const detailsReadAtMs = clock.now();
    const [hooks, refresh] = await Promise.all([
      fleet.hooks(groupName),
      // Hooks must be answered even where refreshes cannot be read. The failed call is counted and fails readiness.
      fleet.latestRefresh(groupName).catch(() => this.#groups.get(groupName)?.refresh),
    ]);
    return { hooks, ourHooks: hooks.filter((hook) => isOurHook(hook, ownership)), refresh, detailsReadAtMs };
  }

  async #readGroups(names: readonly string[]): Promise<void> {
    const { fleet, ownership } = this.#context;
    const read = ++this.#reads;
    const groups = (await fleet.groupsNamed(names)).filter(({ tags }) => hasTag(tags, ownership.tag));
    // Only a sweep lists a group's members. Without them, the group would seem to be waiting for replacements.
    if (groups.some(({ name }) => !this.#groups.has(name))) {
      this.sweep().catch((error: unknown) => reportFailure(this.#context, error, 1));
    }
    const outcomes = await Promise.allSettled(
      names.map(async (name) => {
        const group = groups.find((candidate) => candidate.name === name);
        this.#storeGroup(name, group && { group, ...(await this.#details(name)) }, read);
      }),
    );
    throwFirstFailure(outcomes);
  }

  async #readInstances(ids: readonly string[]): Promise<void> {
    const read = ++this.#reads;
    const found = new Map((await this.#context.fleet.instances(ids)).map((instance) => [instance.id, instance]));
    // The group first: a scale-in lowers the desired capacity, which says whether to wait for a replacement.
    const isAheadOfGroup = ({ id, groupName, lifecycle }: Instance): boolean =>
      !this.group(groupName) || (lifecycle.hook === "open" && this.instance(id)?.lifecycle.name !== lifecycle.name);
    const stale = new Set([...found.values()].filter(isAheadOfGroup).map(({ groupName }) => groupName));
    await Promise.all([...stale].map((name) => this.rereadGroup(name)));
    for (const id of ids) {
      const instance = found.get(id);
      this.#storeInstance(id, this.group(instance?.groupName) && instance, read);
    }
  }

  #isNewest(key: string, read: number): boolean {
    if (read < (this.#lastRead.get(key) ?? 0)) return false;
    this.#lastRead.set(key, read);
    return true;
  }

  #storeGroup(name: string, known: KnownGroup | undefined, read: number): void {
    if (!this.#isNewest(`group ${name}`, read)) return;
    const hooksChanged = JSON.stringify(known?.ourHooks) !== JSON.stringify(this.group(name)?.ourHooks);
    if (known) this.#groups.set(name, known);
    else if (!this.#groups.delete(name)) return;
    if (hooksChanged) for (const { id } of this.instancesOf(name)) this.instanceChanged.emit(id);
    this.groupChanged.emit(name);
  }

  #storeInstance(id: string, instance: Instance | undefined, read: number): void {
    if (!this.#isNewest(id, read)) return;
    const before = this.#instances.get(id);
    const firstSeenAtMs = before?.firstSeenAtMs ?? this.#context.clock.now();
    if (instance) this.#instances.set(id, { instance, firstSeenAtMs });
    else this.#instances.delete(id);
    for (const each of [before?.instance, instance]) if (each) this.#regroup.add(each.groupName);
    if (before?.instance.lifecycle.name !== instance?.lifecycle.name) this.instanceChanged.emit(id);
  }
}
