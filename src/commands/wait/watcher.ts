import { Informer } from "../../cache/informer.ts";
import { readLaunchTarget } from "../../cache/launch-target.ts";
import { isBestEffortGroup } from "../../core/drain/annotations.ts";
import { presentOutlook } from "../../core/drain/preview.ts";
import { type DepartureRecord, recordOf } from "../../core/drain/record.ts";
import { HISTORY, HISTORY_LEASE_NAME, type History } from "../../core/history/history.ts";
import { isLeaseLive } from "../../core/leader/election.ts";
import type { Member } from "../../core/model/capacity.ts";
import type { NodeView } from "../../core/model/cluster.ts";
import { type Activity, type GroupListing, isRefreshActive, isStaying, type Refresh } from "../../core/model/fleet.ts";
import { installedPolicy } from "../../core/model/installation.ts";
import { DAY_MS, HOUR_MS, SECOND_MS } from "../../core/model/time.ts";
import { outdatedAmong } from "../../core/rollout/refresh-request.ts";
import type { GroupSurvey } from "../../core/rollout/snapshot.ts";
import { departedSince, type Sighting } from "../../core/wait/departed.ts";
import { isOnItsWayOut, type WaitFacts } from "../../core/wait/under-way.ts";
import type { WaitFlags } from "../cli/operator-flags.ts";
import { findGroups } from "../session/find-groups.ts";
import { groupSnapshotOf, nodesByInstance, recentActivities, surveyOf } from "../session/groups.ts";
import { throwUnlessDenied } from "../session/retry.ts";
import type { Session } from "../session/session.ts";
import { itemsOf } from "../session/watch.ts";

/** The account's Auto Scaling quota is shared with the controller, so what seldom changes is not read on every look. */
const REREAD_MS = 30 * SECOND_MS;

interface GroupLook {
  survey: GroupSurvey;
  activities: Activity[];
  outdated: Member[] | undefined;
}

/** Takes the looks that `lastcall wait` decides from, and remembers what goes with an instance or its Node. */
export class WaitWatcher {
  readonly #typed: readonly string[];
  readonly #flags: WaitFlags;
  readonly #session: Session;
  readonly #startedAtMs: number;
  readonly #nodes: Informer<NodeView>;
  readonly #records = new Map<string, DepartureRecord>();
  readonly #sightings = new Map<string, Sighting>();
  readonly #followed = new Set<string>();
  readonly #answers = new Map<string, { occasion: string; untilMs: number; answer: unknown }>();
  #groupNames: readonly string[] | undefined;

  constructor(typed: readonly string[], flags: WaitFlags, session: Session) {
    this.#typed = typed;
    this.#flags = flags;
    this.#session = session;
    this.#startedAtMs = session.clock.now();
    this.#nodes = new Informer(session.cluster.nodes, session, {
      freshness: "consistent",
      onChange: (_, node) => this.#keepRecordOf(node),
    });
  }

  get groupNames(): readonly string[] {
    return this.#groupNames ?? this.#typed;
  }

  /** Nothing that was read earlier is used again, for the look that is to end the wait. */
  forget(): void {
    this.#answers.clear();
  }

  async look(): Promise<WaitFacts> {
    const session = this.#session;
    this.#groupNames ??= await this.#find();
    const groupNames = this.#groupNames;
    if (this.#nodes.items === undefined) await this.#nodes.reload();
    // Read first, or a refresh could report progress that its ASG's instances do not show yet.
    const refreshes = new Map(groupNames.map((name) => [name, session.fleet.latestRefresh(name)]));
    await Promise.allSettled(refreshes.values());
    const [listings, lease] = await Promise.all([session.operations.listings(groupNames), session.rereadLease()]);
    // Judged now, since the reads below can outlast the Lease in a large fleet.
    const running = isLeaseLive(lease, session.clock.now());
    const nodes = itemsOf(this.#nodes);
    const byInstance = nodesByInstance(nodes);
    const looks = await Promise.all(
      listings.map((listing) => this.#lookAt(listing, byInstance, { ...session, lease }, refreshes)),
    );
    const groups = looks.map(({ survey }) => survey);
    const activities = new Map(looks.map((each) => [each.survey.group.name, each.activities]));
    const { departures: history, events } = await this.#history();
    const [policy, nowMs] = [installedPolicy(lease?.installation), session.clock.now()];
    this.#remember(groups, nowMs);
    const { since, batchGap } = this.#flags;
    const sinceMs = this.#startedAtMs - (since ?? HOUR_MS);
    const traces = { groupNames, groups, activities, history, sightings: this.#sightings, records: this.#records };
    return {
      ...{ nowMs, lease, groups, nodes, activities, policy, looseNodes: [], focus: undefined },
      // The controller's records decide. Pods are read only to explain a halt.
      ...{ pods: new Map(), pendingPods: [], budgets: [], attachments: [], ask: () => "unavailable" },
      controller: { running, lastSeenAtMs: lease?.renewedAtMs, namespace: lease?.namespace },
      outlook: presentOutlook(nodes, groups, policy, nowMs),
      ...{ sinceMs, refreshesSinceMs: this.#startedAtMs - (since ?? DAY_MS), batchGapMs: batchGap },
      departed: departedSince(sinceMs, traces),
      events,
      followed: this.#followed,
      outdated: new Map(looks.map(({ survey, outdated }) => [survey.group.name, outdated])),
    };
  }

  /** Terraform returns only once it has deleted an ASG, and then only the history shows that the name is no mistake. */
  async #find(): Promise<string[]> {
    const known = new Set((await this.#history()).departures.map(({ group }) => group));
    const unknown = this.#typed.filter((name) => !known.has(name));
    const found = unknown.length > 0 ? await findGroups(unknown, this.#session) : [];
    return [...new Set([...this.#typed.filter((name) => known.has(name)), ...found.map(({ group }) => group.name)])];
  }

  /** `status` and `why` do not read this Lease. Without it, the apps are told by when their pods were created. */
  #history(): Promise<History> {
    return this.#recent("history", "", async () => {
      const lease = await this.#session.cluster.readLease(HISTORY_LEASE_NAME).catch(throwUnlessDenied);
      return HISTORY.of(lease || undefined);
    });
  }

  async #lookAt(
    listing: GroupListing,
    nodes: ReadonlyMap<string | undefined, NodeView>,
    session: Session,
    refreshes: ReadonlyMap<string, Promise<Refresh | undefined>>,
  ): Promise<GroupLook> {
    const { name, launch, desired } = listing.group;
    const { fleet } = session;
    const refresh = refreshes.get(name);
    const states = listing.instances.map((instance) => [instance.id, isStaying(instance)]);
    const occasion = JSON.stringify([desired, (await refresh)?.id, states]);
    const [snapshot, hooks, activities, target] = await Promise.all([
      groupSnapshotOf(listing, nodes, session, refresh),
      this.#recent(`hooks ${name}`, occasion, () => fleet.hooks(name)),
      this.#recent(`activities ${name}`, occasion, () => recentActivities(name, session)),
      this.#recent(`target ${name}`, JSON.stringify(launch), async () =>
        listing.instances.length === 0 ? launch : readLaunchTarget(name, launch, fleet).catch(throwUnlessDenied),
      ),
    ]);
    return {
      survey: surveyOf(snapshot, hooks, session),
      activities,
      outdated: target ? outdatedAmong(snapshot.members, target) : undefined,
    };
  }

  async #recent<Answer>(key: string, occasion: string, read: () => Promise<Answer>): Promise<Answer> {
    const nowMs = this.#session.clock.now();
    const known = this.#answers.get(key);
    if (known?.occasion === occasion && nowMs < known.untilMs) return known.answer as Answer;
    const answer = await read();
    this.#answers.set(key, { occasion, untilMs: nowMs + REREAD_MS, answer });
    return answer;
  }

  #keepRecordOf(node: NodeView | undefined): void {
    const record = node && recordOf(node);
    if (record?.drainStartedAt !== undefined) this.#records.set(record.instanceId, record);
  }

  #remember(groups: readonly GroupSurvey[], atMs: number): void {
    for (const { group, members, refresh } of groups) {
      if (isRefreshActive(refresh)) this.#followed.add(refresh.id);
      const isBestEffort = isBestEffortGroup(group);
      for (const member of members) {
        const { id } = member.instance;
        const before = this.#sightings.get(id);
        const leavingAtMs = isOnItsWayOut(member) ? (before?.leavingAtMs ?? atMs) : undefined;
        const node = member.node?.name ?? before?.node;
        this.#sightings.set(id, { group: group.name, node, atMs, leavingAtMs, isBestEffort });
      }
    }
  }
}
