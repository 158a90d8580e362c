import { withAnswers } from "../cache/sources.ts";
import { diagnose, type Entry } from "../core/diagnosis/diagnose.ts";
import { UsageError } from "../core/model/errors.ts";
import { countOf, listOf } from "../core/model/text.ts";
import { formatDuration, SECOND_MS } from "../core/model/time.ts";
import { type MovedAppStanding, movedAppStandings } from "../core/wait/moved-apps.ts";
import { assess, reasonOf, shortAppEntry, shortfallOf, type Trouble, troubleKeyOf } from "../core/wait/troubles.ts";
import { isOnItsWayOut, type UnderWay, underWayIn, type WaitFacts } from "../core/wait/under-way.ts";
import { leasePorts } from "../kube/lease.ts";
import { sleep, systemClock } from "../runtime/clock.ts";
import { stopSignal } from "../runtime/signals.ts";
import { explain } from "./cli/advice.ts";
import { complain } from "./cli/complain.ts";
import { EXIT, EXIT_CODES, type ExitCode } from "./cli/exit-codes.ts";
import type { WaitFlags } from "./cli/operator-flags.ts";
import { groupNames } from "./cli/values.ts";
import { diagnosisLines } from "./render/diagnoses.ts";
import { Progress, type ProgressState } from "./render/progress.ts";
import { hanging, paragraph, Terminal } from "./render/terminal.ts";
import { retryUntilDone, throwUnlessDenied } from "./session/retry.ts";
import { openSession, type Session } from "./session/session.ts";
import { pollIntervalMs } from "./session/watch.ts";
import { inDetail } from "./wait/explain.ts";
import { thinned } from "./wait/progress-log.ts";
import { WaitWatcher } from "./wait/watcher.ts";

/** A wrong kubeconfig looks like an outage, and should not take ten minutes to be reported. */
const MOST_OPENING_RETRIES = 5;
/** Each app costs several reads, so a look at many of them is taken less often. */
const INSTANCES_PER_APP = 10;

type Outcome =
  { result: "done" | "interrupted" } | { result: "halted"; reason: string; timedOut: boolean; stuck: Entry[] };

/** What the last look showed. */
interface Standing {
  facts?: WaitFacts;
  apps: MovedAppStanding[];
  warnings: string[];
}

function remainingIn({ groups, outdated }: WaitFacts): string {
  const leaving = groups.flatMap(({ members }) => members.filter(isOnItsWayOut)).length;
  const old = [...outdated.values()].flatMap((members) => members ?? []).length;
  return [leaving > 0 && `${leaving} leaving`, old > 0 && `${old} outdated`].filter(Boolean).join(", ");
}

async function follow(
  watcher: WaitWatcher,
  standing: Standing,
  flags: WaitFlags,
  session: Session,
  show: (state: ProgressState, nowMs: number) => void,
): Promise<Outcome> {
  const { clock, cluster, signal } = session;
  const endsAtMs = clock.now() + (flags.timeout || Infinity);
  let troubledSinceMs = new Map<string, number>();
  let atRestSinceMs: number | undefined;
  let awaited: UnderWay = { stage: "starting", text: "nothing has been read yet" };

  async function halt(entries: readonly Entry[], facts: WaitFacts): Promise<Outcome> {
    const stuck = await inDetail(entries, facts, session);
    return { result: "halted", reason: stuck.map(reasonOf)[0] ?? "", timedOut: false, stuck };
  }

  function timedOut(): Outcome {
    const reason = `the --timeout of ${formatDuration(flags.timeout ?? 0)} ran out (${awaited.stage}): ${awaited.text}`;
    const entries = standing.facts ? diagnose(standing.facts) : [];
    return {
      result: "halted",
      reason,
      timedOut: true,
      stuck: entries.filter(({ cause }) => cause !== "refresh-failed"),
    };
  }

  function lasting(troubles: readonly Trouble[], nowMs: number): Entry[] {
    const keys = troubles.map(({ entry }) => troubleKeyOf(entry));
    troubledSinceMs = new Map(keys.map((key) => [key, troubledSinceMs.get(key) ?? nowMs]));
    return troubles.flatMap(({ entry, patienceMs }) => {
      const lastedMs = nowMs - (troubledSinceMs.get(troubleKeyOf(entry)) ?? nowMs);
      return patienceMs === "none" || lastedMs >= Math.max(patienceMs, flags.quietPeriod) ? entry : [];
    });
  }

  async function judgeApps(facts: WaitFacts): Promise<Outcome | undefined> {
    standing.apps = await withAnswers(cluster, ({ ask }) => movedAppStandings(facts, ask));
    const short = standing.apps.filter(({ shortage }) => shortage !== undefined);
    const [first] = short;
    if (first === undefined) return { result: "done" };
    const others = short.length > 1 ? ` (and ${countOf(short.length - 1, "more app")})` : "";
    const cause = first.shortage?.cause ? `: ${first.shortage.cause}` : "";
    awaited = { stage: "apps", text: shortfallOf(first) + cause + others };
    const failed = short.filter(({ shortage }) => shortage && facts.nowMs >= shortage.routineUntilMs);
    if (failed.length === 0) return undefined;
    const entries = await withAnswers(
      cluster,
      ({ ask }) => failed.map((app) => shortAppEntry(app, { ...facts, ask })),
      throwUnlessDenied,
    );
    return halt(entries, facts);
  }

  async function turn(): Promise<Outcome | undefined> {
    // Taken before the reads, so that one slow look cannot pass for a quiet period.
    const isQuiet = clock.now() >= (atRestSinceMs ?? Infinity) + flags.quietPeriod;
    if (isQuiet && awaited.stage !== "apps") watcher.forget();
    const facts = await watcher.look();
    const { troubles, warnings, obstacle } = assess(facts);
    Object.assign(standing, { facts, warnings });
    const stuck = lasting(troubles, facts.nowMs);
    if (stuck.length > 0) return halt([...new Set([...stuck, ...troubles.map(({ entry }) => entry)])], facts);

    const [underWay, [trouble]] = [underWayIn(facts), troubles];
    const busy = underWay
      ? { ...underWay, text: obstacle ?? underWay.text }
      : trouble && { stage: "confirming", text: reasonOf(trouble.entry) };
    atRestSinceMs = busy ? undefined : (atRestSinceMs ?? facts.nowMs);
    awaited = busy ?? { stage: "at rest", text: `making sure of that for ${formatDuration(flags.quietPeriod)}` };
    const outcome = !busy && isQuiet ? await judgeApps(facts) : undefined;
    if (outcome !== undefined) return outcome;
    if (clock.now() >= endsAtMs) return timedOut();

    show({ stage: awaited.stage, remaining: remainingIn(facts), waitingFor: awaited.text }, facts.nowMs);
    const size = facts.groups.flatMap(({ members }) => members).length + standing.apps.length * INSTANCES_PER_APP;
    await sleep(clock, Math.min(pollIntervalMs(flags.pollInterval, size), endsAtMs - clock.now()), signal);
    return undefined;
  }

  let isRetrying = false;
  function onRetry(error: unknown): void {
    isRetrying = true;
    awaited = { stage: "retrying", text: explain(error) };
    show({ stage: awaited.stage, remaining: "", waitingFor: awaited.text }, clock.now());
  }

  const turnInTime = async (): Promise<Outcome | undefined> => {
    if (isRetrying && clock.now() >= endsAtMs) return timedOut();
    isRetrying = false;
    return turn();
  };
  return (await retryUntilDone(turnInTime, onRetry, session)) ?? { result: "interrupted" };
}

function closingLines(outcome: Outcome, { facts, apps, warnings }: Standing, elapsedMs: number): string[] {
  if (outcome.result === "interrupted") return ["Interrupted. Any rollout goes on."];
  if (outcome.result === "halted") {
    const blocks = outcome.stuck.length > 0 ? ["", ...diagnosisLines(outcome.stuck), ""] : [];
    return [
      hanging("Halted: ", outcome.reason, "red"),
      ...blocks,
      "lastcall wait only reads, so it has stopped nothing.",
    ];
  }
  const gone = countOf(facts?.departed.length ?? 0, "node");
  const summary = facts?.departed.length
    ? `${gone} gone, ${countOf(apps.length, "moved app")} whole`
    : "nothing to wait for";
  return [
    ...warnings.map((text) => hanging("warning  ", text, "yellow")),
    paragraph(`Done in ${formatDuration(elapsedMs)}: ${summary}.`),
  ];
}

export async function runWait(
  typed: readonly string[],
  flags: WaitFlags,
  session: Session,
  terminal: Terminal,
): Promise<ExitCode> {
  const startedAtMs = session.clock.now();
  const watcher = new WaitWatcher(typed, flags, session);
  const progress = new Progress(terminal);
  const show = (state: ProgressState): void => progress.show(state);
  const standing: Standing = { apps: [], warnings: [] };
  const outcome = await follow(watcher, standing, flags, session, terminal.isLive ? show : thinned(show)).finally(() =>
    progress.pause(),
  );
  const { facts, apps, warnings } = standing;
  const elapsedMs = session.clock.now() - startedAtMs;
  const groups = (facts ? watcher.groupNames : []).map((name) => {
    const { group, refresh } = facts?.groups.find((survey) => survey.group.name === name) ?? {};
    return { name, deleted: !group, desired: group?.desired ?? null, refresh: refresh?.status ?? null };
  });
  const deleted = groups.flatMap(({ name, deleted }) => (deleted ? name : []));
  // Programs rely on this: add fields, and change none.
  const document = {
    ...{ command: "wait", result: outcome.result, reason: null, timedOut: false, stuck: [] },
    ...outcome,
    elapsedSeconds: Math.round(elapsedMs / SECOND_MS),
    groups,
    nodes: (facts?.departed ?? []).map(({ node = null, instanceId, group }) => ({ node, instanceId, group })),
    apps: apps.map(({ name, available, replicas }) => ({ name, available, replicas })),
    warnings: outcome.result === "done" ? warnings : [],
  };
  terminal.result(document, () => [
    ...(deleted.length > 0 ? [paragraph(`Deleted: ${listOf(deleted)}.`)] : []),
    ...closingLines(outcome, standing, elapsedMs),
  ]);
  return EXIT_CODES[outcome.result];
}

export async function wait(flags: WaitFlags, operands: readonly string[]): Promise<ExitCode> {
  const typed = operands.flatMap(groupNames);
  if (flags.timeout && flags.timeout <= flags.quietPeriod)
    throw new UsageError(
      `--timeout must be longer than the --quiet-period of ${formatDuration(flags.quietPeriod)}, or the wait could never succeed`,
    );
  let retries = 0;
  const onRetry = (error: unknown): void => {
    if (++retries > MOST_OPENING_RETRIES) throw error;
    complain(`${explain(error)}; will retry`);
  };
  const signal = stopSignal();
  const session = await retryUntilDone(() => openSession(flags), onRetry, { clock: systemClock, signal });
  if (session === undefined) return EXIT.interrupted;
  const cluster = { ...session.cluster, ...leasePorts(session.connection, undefined, session.lease?.namespace) };
  return runWait(typed, flags, { ...session, cluster, signal }, new Terminal(flags.output));
}
