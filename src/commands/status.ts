import logUpdate from "log-update";
import { readLaunchTarget } from "../cache/launch-target.ts";
import { Strays } from "../cache/strays.ts";
import { activePauses, CONTROLS } from "../core/controls/controls.ts";
import type { BrakeStatus, PauseStatus, Upkeep } from "../core/diagnosis/controls.ts";
import { brakeStatus, pauseStatus, upkeepOf } from "../core/diagnosis/controls.ts";
import {
  formatSeconds,
  type GroupStatus,
  groupStatus,
  leavingStatuses,
  type NodeStatus,
} from "../core/diagnosis/status.ts";
import { type Unprotected, unprotectedAmong } from "../core/enrolment/protection.ts";
import type { Estimate } from "../core/forecast/estimate.ts";
import { isUnderWay, progressOf } from "../core/forecast/progress.ts";
import { isLeaseLive } from "../core/leader/election.ts";
import { isRoutine } from "../core/model/blockers.ts";
import type { NodeView } from "../core/model/cluster.ts";
import { failureOf } from "../core/model/errors.ts";
import type { GroupListing, LaunchTarget } from "../core/model/fleet.ts";
import { countOf, listOf, terminalSafeJson } from "../core/model/text.ts";
import { MINUTE_MS, SECOND_MS } from "../core/model/time.ts";
import { defaultsOf } from "../core/replacement/rules.ts";
import { nodesOf } from "../core/rollout/snapshot.ts";
import { type FailureSummary, summaryOf } from "../core/verdict/advice.ts";
import { BRAKES, needsPerson } from "../core/verdict/brake.ts";
import { sleep } from "../runtime/clock.ts";
import { explain } from "./cli/advice.ts";
import { EXIT, type ExitCode } from "./cli/exit-codes.ts";
import type { StatusFlags } from "./cli/operator-flags.ts";
import { waysOut } from "./render/diagnoses.ts";
import { estimateLine } from "./render/forecast.ts";
import { advice, hanging, paragraph, styled, Terminal, table } from "./render/terminal.ts";
import { isMemberOf, surveyGroups } from "./session/groups.ts";
import { retryUntilDone } from "./session/retry.ts";
import { openSession, type Session } from "./session/session.ts";
import { timeLeft } from "./session/time-left.ts";
import { itemsOf, pollIntervalMs, watchAll } from "./session/watch.ts";

interface Status {
  cluster: string;
  controller: { running: boolean; leader: string | null };
  pauses: PauseStatus[];
  brakes: BrakeStatus[];
  groups: (GroupStatus & Upkeep)[];
  /** The ASGs whose new instances keep failing to join. */
  failedJoins: FailureSummary[];
  unprotected: Unprotected[];
  leaving: NodeStatus[];
  /** Null when nothing is under way, or what it takes cannot be read. */
  estimate: Estimate | null;
}

const MOST_NODES_SHOWN = 30;
const ESTIMATE_WITHIN_MS = 4 * SECOND_MS;
const ESTIMATE_EVERY_MS = 30 * SECOND_MS;

function rolloutText({ rollout, enrolled }: GroupStatus): string {
  if (rollout === null) return enrolled ? "-" : "(not enrolled)";
  const { kind, stage, percent, verdict, nodesDone, nodesLeft } = rollout;
  const nodes = nodesLeft > 0 ? `, ${nodesDone} of ${countOf(nodesDone + nodesLeft, "node")}` : "";
  return `${kind}: ${stage}${percent === null ? "" : `, ${percent}%`}${nodes}${verdict ? `, new nodes ${verdict}` : ""}`;
}

/** Every hold that needs a person, or else the first wait. */
function blockerLines(blockers: NodeStatus["blockers"]): string[] {
  const holds = Map.groupBy(
    blockers.filter(({ advice }) => advice),
    ({ kind, app }) => `${kind} ${app}`,
  );
  const shown = holds.size > 0 ? [...holds.values()].flatMap((alike) => alike.slice(0, 1)) : blockers.slice(0, 1);
  return shown.flatMap((blocker, index) => {
    const { kind, text, app, advice: ways } = blocker;
    const rest = index === shown.length - 1 ? blockers.length - shown.length : 0;
    const told = `${app && !text.includes(app) ? `${app}: ` : ""}${text}${rest > 0 ? ` (and ${rest} more)` : ""}`;
    return [
      hanging(`  ${kind}: `, told, isRoutine(blocker) ? "dim" : "yellow"),
      ...waysOut("    ways out: ", kind, ways),
    ];
  });
}

function leavingLines(leaving: readonly NodeStatus[]): string[] {
  if (leaving.length === 0) return ["No node is leaving."];
  const shown = leaving.slice(0, MOST_NODES_SHOWN);
  const rows = shown.map(({ node, instanceId, cause, phase, waitingSeconds, secondsLeft }) => [
    ...[node ?? instanceId, cause, phase],
    ...[waitingSeconds, secondsLeft].map((seconds) => (seconds === null ? "-" : formatSeconds(seconds))),
  ]);
  const [head = "", ...lines] = table(["LEAVING", "CAUSE", "PHASE", "FOR", "TIME LEFT"], rows).split("\n");
  const withBlockers = shown.flatMap(({ blockers }, index) => [lines[index] ?? "", ...blockerLines(blockers)]);
  const rest = leaving.length - shown.length;
  return [head, ...withBlockers, ...(rest > 0 ? [`and ${rest} more; --output json lists them all`] : [])];
}

function upkeepCells({ oldestNodeSeconds, maxNodeAgeSeconds, outdated, window }: Upkeep): string[] {
  const limit = maxNodeAgeSeconds === null ? "" : ` of ${formatSeconds(maxNodeAgeSeconds)}`;
  return [
    oldestNodeSeconds === null ? "-" : formatSeconds(oldestNodeSeconds) + limit,
    String(outdated ?? "?"),
    window === null ? "-" : window.open ? "open" : window.opensAt,
  ];
}

function failureLines(label: string, text: string, { from, to, next }: FailureSummary): string[] {
  return [
    hanging(label, text, "red"),
    ...(to ? [hanging("  new nodes: ", to)] : []),
    ...(from ? [hanging("  old nodes: ", from)] : []),
    advice("  to go back: ", next),
  ];
}

function stopLines({ pauses, brakes, failedJoins, unprotected, groups }: Status): string[] {
  return [
    ...unprotected.flatMap(({ group, reason, fix }) => [
      hanging("Unprotected: ", `nodes of ${group} are not drained, because ${reason}`, "red"),
      hanging("  fix: ", fix),
    ]),
    ...brakes.flatMap((brake) => {
      const names = listOf(brake.workloads.map(({ name }) => name));
      return failureLines("Brake: ", `since ${brake.since}, ${names} failed on the new nodes of ${brake.group}`, brake);
    }),
    ...failedJoins.flatMap((each) =>
      failureLines("Failed: ", `new instances of ${each.group} do not join the cluster`, each),
    ),
    ...pauses.map(({ node, since, until, reason }) =>
      hanging(
        "Paused: ",
        `${node ?? "the whole cluster"}, since ${since}${until ? ` and until ${until}` : ""}${reason ? `: ${reason}` : ""}`,
        "yellow",
      ),
    ),
    ...groups.flatMap(({ invalidTags }) => invalidTags.map((fault) => hanging("Invalid tag: ", fault, "yellow"))),
  ];
}

function statusLines(status: Status): string[] {
  const { cluster, controller, groups, leaving, brakes } = status;
  const rows = groups.map((group) => [
    group.name,
    `${group.ready}/${group.desired}`,
    `${group.min}-${group.max}`,
    rolloutText(group),
    ...upkeepCells(group),
  ]);
  const isStuck =
    !controller.running ||
    brakes.length + status.failedJoins.length > 0 ||
    leaving.some(({ blockers }) => !blockers.every(isRoutine));
  return [
    controller.running
      ? paragraph(`Cluster ${cluster}: controller ${controller.leader} is running.`)
      : styled("red", `Cluster ${cluster}: no controller is running, so nothing is being drained.`),
    ...stopLines(status),
    "",
    rows.length > 0
      ? table(["GROUP", "READY", "MIN-MAX", "ROLLOUT", "OLDEST", "OUTDATED", "WINDOW"], rows)
      : "No Auto Scaling group has this cluster's tag.",
    ...(status.estimate ? ["", estimateLine("Time left: ", status.estimate)] : []),
    "",
    ...leavingLines(leaving),
    ...(isStuck ? ["", advice("For causes and next steps: ", "lastcall why")] : []),
  ];
}

/** By group name. They change seldom, and cost several calls a group. */
async function launchTargetsOf(
  listings: readonly GroupListing[],
  { fleet }: Session,
): Promise<Map<string, LaunchTarget | undefined>> {
  const read = ({ group, instances }: GroupListing): Promise<LaunchTarget | undefined> =>
    instances.length === 0
      ? Promise.resolve(group.launch)
      : readLaunchTarget(group.name, group.launch, fleet).catch(() => undefined);
  return new Map(
    await Promise.all(listings.map(async (listing) => [listing.group.name, await read(listing)] as const)),
  );
}

/** What changes slowly and costs much to read, so that `--watch` keeps it for a while. */
interface SlowReads {
  targets: ReadonlyMap<string, LaunchTarget | undefined>;
  strays: Strays;
  timeLeft: typeof timeLeft;
}

/** An estimate is no reason for `status` to fail, least of all while something is broken. */
function withoutEstimate(error: unknown): undefined {
  if (failureOf(error) === undefined) throw error;
  return undefined;
}

/** Nor is it a reason to keep someone waiting. */
async function soonOrNever(estimate: Promise<Estimate | undefined>, { clock }: Session): Promise<Estimate | undefined> {
  const { promise: late, resolve } = Promise.withResolvers<undefined>();
  const cancel = clock.after(ESTIMATE_WITHIN_MS, () => resolve(undefined));
  return Promise.race([estimate.catch(withoutEstimate), late]).finally(cancel);
}

async function statusOf(
  listings: readonly GroupListing[],
  nodes: readonly NodeView[],
  { targets, strays, ...reads }: SlowReads,
  session: Session,
): Promise<Status> {
  const [groups, lease] = await Promise.all([surveyGroups(listings, nodes, session), session.rereadLease()]);
  const candidates = [
    ...groups.map((survey) => ({ ...survey, nodes: nodesOf(survey.members).length })),
    ...(await strays.among(nodes, isMemberOf(groups))),
  ];
  const progress = groups.map((survey) => progressOf(survey, targets.get(survey.group.name)));
  const estimate = await soonOrNever(reads.timeLeft(progress, nodes, { ...session, lease }), session);
  const defaults = defaultsOf(lease?.installation);
  const nowMs = session.clock.now();
  const running = isLeaseLive(lease, nowMs);
  const pauses = activePauses(CONTROLS.of(lease), nowMs).map(pauseStatus);
  const leaving = leavingStatuses(groups, nodes, { running, lastSeenAtMs: lease?.renewedAtMs }, nowMs);
  const isStopped =
    !running ||
    pauses.length > 0 ||
    groups.some(({ isBraked, rollout }) => isBraked || rollout?.failsToJoin) ||
    groups.some(({ state }) => state?.halted);
  const isHeld = isStopped || leaving.some(({ blockers }) => blockers.some(({ advice }) => advice));
  return {
    cluster: session.clusterName,
    controller: { running, leader: (running && lease?.holder) || null },
    pauses,
    brakes: BRAKES.of(lease)
      .brakes.filter(needsPerson)
      .map((brake) => brakeStatus(brake, lease)),
    failedJoins: groups.flatMap(({ rollout }) => (rollout?.failsToJoin ? summaryOf(rollout, rollout.cause) : [])),
    groups: progress
      .map(({ survey, done, next, leaving: { length } }) => ({
        ...groupStatus(survey, { nodesDone: done, nodesLeft: length + next.length }),
        ...upkeepOf(survey, targets.get(survey.group.name), defaults, nowMs),
      }))
      .sort((a, b) => a.name.localeCompare(b.name)),
    unprotected: unprotectedAmong(candidates, session.ownership),
    leaving,
    estimate: estimate ? { ...estimate, excludesHolds: estimate.excludesHolds || isHeld } : null,
  };
}

async function watch(flags: StatusFlags, session: Session, terminal: Terminal): Promise<void> {
  const nodes = await watchAll(session.cluster.nodes, session);
  const strays = new Strays(session.fleet, session.ownership.tag);
  let shown = "";
  let targets = { byGroup: new Map<string, LaunchTarget | undefined>(), untilMs: 0 };
  let kept: { estimate?: Estimate | undefined; untilMs: number } = { untilMs: 0 };
  const keptTimeLeft: typeof timeLeft = async (progress, ...rest) => {
    if (!progress.some(isUnderWay)) kept = { untilMs: 0 };
    else if (session.clock.now() >= kept.untilMs) {
      const own = Object.assign(kept, { untilMs: Infinity });
      const renewal = timeLeft(progress, ...rest)
        .catch(withoutEstimate)
        .then((estimate) => Object.assign(own, { estimate, untilMs: session.clock.now() + ESTIMATE_EVERY_MS }));
      if (own.estimate === undefined) await renewal;
    }
    return kept.estimate;
  };
  async function turn(): Promise<undefined> {
    const listings = await session.fleet.groupsTagged(session.ownership.tag);
    if (session.clock.now() >= targets.untilMs)
      targets = { byGroup: await launchTargetsOf(listings, session), untilMs: session.clock.now() + MINUTE_MS };
    const status = await statusOf(
      listings,
      itemsOf(nodes),
      { targets: targets.byGroup, strays, timeLeft: keptTimeLeft },
      session,
    );
    const gist = JSON.stringify(status, (key, value) => (/seconds|opensAt|^estimate$/i.test(key) ? undefined : value));
    if (terminal.isLive) logUpdate(statusLines(status).join("\n"));
    else if (gist !== shown)
      console.log(terminal.isJson ? terminalSafeJson(JSON.stringify(status)) : `${statusLines(status).join("\n")}\n`);
    shown = gist;
    await sleep(session.clock, pollIntervalMs(flags.pollInterval, nodes.items?.size ?? 0), session.signal);
    return undefined;
  }
  await retryUntilDone(turn, (error) => console.error(`lastcall: ${explain(error)}; will retry`), session);
}

export async function readStatus(session: Session): Promise<Status> {
  const [listings, nodes] = await Promise.all([
    session.fleet.groupsTagged(session.ownership.tag),
    session.cluster.nodes.list("cached"),
  ]);
  const targets = await launchTargetsOf(listings, session);
  const strays = new Strays(session.fleet, session.ownership.tag);
  return statusOf(listings, nodes.items, { targets, strays, timeLeft }, session);
}

export async function status(flags: StatusFlags): Promise<ExitCode> {
  const terminal = new Terminal(flags.output);
  const session = await openSession(flags);
  if (flags.watch) await watch(flags, session, terminal);
  else {
    const current = await readStatus(session);
    terminal.result(current, () => statusLines(current));
  }
  return EXIT.ok;
}
