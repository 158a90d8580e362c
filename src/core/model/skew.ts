import { formatDuration, SECOND_MS } from "./time.ts";

const WORTH_NAMING_MS = 2 * SECOND_MS;

/** What to tell a person whose clock is `skewMs` ahead of the API server's. Undefined if that is too little to matter. */
export function skewWarning(skewMs: number): string | undefined {
  if (Math.abs(skewMs) < WORTH_NAMING_MS) return undefined;
  const gap = `${formatDuration(Math.abs(skewMs))} ${skewMs > 0 ? "ahead of" : "behind"}`;
  return `this machine's clock is about ${gap} the API server's, so lastcall goes by the API server's`;
}
