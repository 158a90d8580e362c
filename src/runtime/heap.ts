import { setFlagsFromString } from "node:v8";

/**
 * On a machine with memory to spare, V8 lets garbage pile up to several times what is live. Set here rather than on
 * the command line, so that it holds however the controller is started.
 */
export function keepHeapSmall(): void {
  setFlagsFromString("--semi-space-growth-factor=1");
  setFlagsFromString("--heap-growing-percent=50");
}

/** A command that reads a whole large cluster cannot spare the time that a small young generation costs. */
export function limitHeapGrowth(): void {
  setFlagsFromString("--heap-growing-percent=100");
}
