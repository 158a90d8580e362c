import type { Controls } from "../controls/controls.ts";
import { activePauses, CONTROLS, pauseText } from "../controls/controls.ts";
import { resumeCommandFor } from "../diagnosis/controls.ts";
import type { Group } from "../model/fleet.ts";
import { INSTALLATION_ANNOTATION, installationFormat } from "../model/installation.ts";
import { DEFAULT_POLICY } from "../model/policy.ts";
import type { LeaseView } from "../model/ports.ts";
import { shellWord } from "../model/text.ts";
import { formatTime } from "../model/time.ts";
import { opensAtMs } from "../replacement/calendar.ts";
import type { Defaults } from "../replacement/rules.ts";
import { rulesOf, TAG_FIX } from "../replacement/rules.ts";
import { BRAKES, faultOf, needsPerson } from "../verdict/brake.ts";
import type { Finding } from "./findings.ts";
import { blocker, warning } from "./findings.ts";

/** A command does not wait for a window or a pause as the controller's own work does, so its plan says so. */
export function calendarFindings(
  groups: readonly Group[],
  defaults: Defaults,
  controls: Controls,
  nowMs: number,
): Finding[] {
  const closed = groups.flatMap((group) => {
    const rules = rulesOf(group, defaults);
    if (rules.windowFault)
      return blocker("outside-window", rules.windowFault, "correct the tag, or add --allow outside-window");
    const atMs = opensAtMs(rules, nowMs);
    const text = `${group.name} is outside its maintenance windows, or in a freeze, until ${formatTime(atMs)}`;
    return atMs > nowMs ? blocker("outside-window", text, "wait until then, or add --allow outside-window") : [];
  });
  const paused = activePauses(controls, nowMs).map((pause) =>
    pause.node
      ? warning("paused", `${pause.node} is paused, and will not be drained`, resumeCommandFor(pause))
      : blocker("paused", `no node would be drained, since ${pauseText(pause)}`, resumeCommandFor(pause)),
  );
  return [...closed, ...paused];
}

export function installationFindings(lease: LeaseView | undefined): Finding[] {
  const fault = installationFormat.faultOf(lease?.annotations[INSTALLATION_ANNOTATION]);
  if (fault === undefined) return [];
  const text = `the controller's windows and freezes are unknown, since ${INSTALLATION_ANNOTATION} on its Lease cannot be read (${fault})`;
  return [
    blocker("outside-window", text, "use the controller's release of this command, or add --allow outside-window"),
  ];
}

export function tagFindings(group: Group): Finding[] {
  return rulesOf(group, DEFAULT_POLICY).faults.map((text) => warning("invalid-tag", text, TAG_FIX));
}

export function controlFindings(lease: LeaseView | undefined, nowMs: number): Finding[] {
  const brakes = BRAKES.of(lease).brakes.filter(needsPerson);
  return [
    ...brakes.map((brake) => warning("brake", faultOf(brake), `lastcall why ${shellWord(brake.group)}`)),
    ...activePauses(CONTROLS.of(lease), nowMs).map((pause) =>
      warning(
        "paused",
        `${pause.node ?? "the whole cluster"} has been paused since ${formatTime(pause.at)}`,
        resumeCommandFor(pause),
      ),
    ),
  ];
}
