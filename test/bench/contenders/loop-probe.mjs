// Preloaded into lastcall. It is plain JavaScript, because loading TypeScript would add to the memory being measured.
import { monitorEventLoopDelay } from "node:perf_hooks";

const RESOLUTION_MS = 10;
const histogram = monitorEventLoopDelay({ resolution: RESOLUTION_MS });
histogram.enable();

// Each sample is the time between two ticks of the timer, so it includes the resolution.
const delayMs = (nanoseconds) => Math.max(0, nanoseconds / 1e6 - RESOLUTION_MS);

process.on("SIGUSR2", () => {
  const line = { event: "EventLoopDelay", p99Ms: delayMs(histogram.percentile(99)), maxMs: delayMs(histogram.max) };
  process.stderr.write(`${JSON.stringify(line)}\n`);
  histogram.reset();
});
