import { formatDuration, MINUTE_MS, SECOND_MS } from "../../core/model/time.ts";
import type { ProgressState } from "../render/progress.ts";

/** A drain's blocker changes with every pod. */
const LEAST_GAP_MS = { stage: 2 * SECOND_MS, text: 30 * SECOND_MS };
/** Some CI services end a job that prints nothing for ten minutes. */
const LONGEST_SILENCE_MS = 5 * MINUTE_MS;

/** Passes on only as many of the states as a log that is not a terminal can use. */
export function thinned(show: (state: ProgressState) => void): (state: ProgressState, nowMs: number) => void {
  let shown: { state: ProgressState; firstAtMs: number; atMs: number } | undefined;
  return (state, nowMs) => {
    const silentMs = nowMs - (shown?.atMs ?? -Infinity);
    if (shown && JSON.stringify(state) === JSON.stringify(shown.state)) {
      if (silentMs < LONGEST_SILENCE_MS) return;
      shown.atMs = nowMs;
      show({ ...state, waitingFor: `${state.waitingFor} (for ${formatDuration(nowMs - shown.firstAtMs)})` });
    } else if (silentMs >= LEAST_GAP_MS[state.stage === shown?.state.stage ? "text" : "stage"]) {
      shown = { state, firstAtMs: nowMs, atMs: nowMs };
      show(state);
    }
  };
}
