import logUpdate from "log-update";
import { isRoutine } from "../core/blockers.ts";
import type { NodeView } from "../core/cluster.ts";
import { isLeaseLive } from "../core/election.ts";
import type { GroupListing } from "../core/fleet.ts";
import { formatSeconds, type GroupStatus, groupStatus, leavingStatuses, type NodeStatus } from "../core/status.ts";
import { sleep } from "../runtime/clock.ts";
import { explain } from "./cli/advice.ts";
import { EXIT, type ExitCode } from "./cli/exit-codes.ts";
import type { StatusFlags } from "./cli/operator-flags.ts";
import { advice, hanging, paragraph, styled, Terminal, table } from "./render/terminal.ts";
import { persist } from "./rollout/persist.ts";
import { surveyGroups } from "./site/groups.ts";
import { openSite, type Site } from "./site/site.ts";
import { itemsOf, pollIntervalMs, watchAll } from "./site/watch.ts";

interface Status {
  cluster: string;
  controller: { running: boolean; leader: string | null };
  groups: GroupStatus[];
  leaving: NodeStatus[];
}

const MOST_NODES_SHOWN = 30;

function rolloutText({ rollout, enrolled }: GroupStatus): string {
  if (rollout === null) return enrolled ? "-" : "(not enrolled)";
  return `${rollout.kind}: ${rollout.stage}${rollout.percent === null ? "" : `, ${rollout.percent}%`}`;
}

function leavingLines(leaving: readonly NodeStatus[]): string[] {
  if (leaving.length === 0) return ["No node is leaving."];
  const shown = leaving.slice(0, MOST_NODES_SHOWN);
  const rows = shown.map(({ node, instanceId, cause, phase, waitingSeconds, secondsLeft }) => [
    ...[node ?? instanceId, cause, phase],
    ...[waitingSeconds, secondsLeft].map((seconds) => (seconds === null ? "-" : formatSeconds(seconds))),
  ]);
  const [head = "", ...lines] = table(["LEAVING", "CAUSE", "PHASE", "FOR", "TIME LEFT"], rows).split("\n");
  const withBlockers = shown.flatMap(({ blockers: [first, ...others] }, index) => {
    const more = others.length > 0 ? ` (and ${others.length} more)` : "";
    const note = first && hanging(`  ${first.kind}: `, first.text + more, isRoutine(first) ? "dim" : "yellow");
    return [lines[index] ?? "", ...(note ? [note] : [])];
  });
  const rest = leaving.length - shown.length;
  return [head, ...withBlockers, ...(rest > 0 ? [`and ${rest} more; --output json lists them all`] : [])];
}

function statusLines({ cluster, controller, groups, leaving }: Status): string[] {
  const rows = groups.map((group) => [
    group.name,
    `${group.ready}/${group.desired}`,
    `${group.min}-${group.max}`,
    rolloutText(group),
  ]);
  const needsPerson = !controller.running || leaving.some(({ blockers }) => !blockers.every(isRoutine));
  return [
    controller.running
      ? paragraph(`Cluster ${cluster}: controller ${controller.leader} is running.`)
      : styled("red", `Cluster ${cluster}: no controller is running, so nothing is being drained.`),
    "",
    rows.length > 0
      ? table(["GROUP", "READY", "MIN-MAX", "ROLLOUT"], rows)
      : "No Auto Scaling group has this cluster's tag.",
    "",
    ...leavingLines(leaving),
    ...(needsPerson ? ["", advice("For causes and next steps: ", "lastcall why")] : []),
  ];
}

async function statusOf(listings: readonly GroupListing[], nodes: readonly NodeView[], site: Site): Promise<Status> {
  const [groups, lease] = await Promise.all([surveyGroups(listings, nodes, site), site.rereadLease()]);
  const nowMs = site.clock.now();
  const running = isLeaseLive(lease, nowMs);
  return {
    cluster: site.clusterName,
    controller: { running, leader: (running && lease?.holder) || null },
    groups: groups.map(groupStatus).sort((a, b) => a.name.localeCompare(b.name)),
    leaving: leavingStatuses(groups, nodes, { running, lastSeenAtMs: lease?.renewedAtMs }, nowMs),
  };
}

async function watch(flags: StatusFlags, site: Site, terminal: Terminal): Promise<void> {
  const nodes = await watchAll(site.cluster.nodes, site);
  let shown = "";
  async function turn(): Promise<undefined> {
    const status = await statusOf(await site.fleet.groupsTagged(site.ownership.tag), itemsOf(nodes), site);
    const gist = JSON.stringify(status, (key, value) => (/seconds/i.test(key) ? undefined : value));
    if (terminal.isLive) logUpdate(statusLines(status).join("\n"));
    else if (gist !== shown)
      console.log(terminal.isJson ? JSON.stringify(status) : `${statusLines(status).join("\n")}\n`);
    shown = gist;
    await sleep(site.clock, pollIntervalMs(flags.pollInterval, nodes.items?.size ?? 0), site.signal);
    return undefined;
  }
  await persist(turn, (error) => console.error(`lastcall: ${explain(error)}; will retry`), site);
}

export async function status(flags: StatusFlags): Promise<ExitCode> {
  const terminal = new Terminal(flags.output);
  const site = await openSite(flags);
  if (flags.watch) {
    await watch(flags, site, terminal);
    return EXIT.ok;
  }
  const [listings, nodes] = await Promise.all([
    site.fleet.groupsTagged(site.ownership.tag),
    site.cluster.nodes.list("cached"),
  ]);
  const current = await statusOf(listings, nodes.items, site);
  terminal.result(current, () => statusLines(current));
  return EXIT.ok;
}
