import { readFileSync } from "node:fs";

/** Linux reports CPU time in these units, whatever the kernel's own tick. */
const TICKS_PER_SECOND = 100;

function cpuFields(pid: number | undefined) {
  const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
  const [user, system, childUser, childSystem] = stat.slice(stat.lastIndexOf(")")).split(" ").slice(12, 16).map(Number);
  return { own: user + system, children: childUser + childSystem };
}

export const ownCpuSeconds = (pid: number | undefined) => cpuFields(pid).own / TICKS_PER_SECOND;

/** Includes the children that have exited, such as each `kubectl drain`. */
export function familyCpuSeconds(pid: number | undefined) {
  const { own, children } = cpuFields(pid);
  return (own + children) / TICKS_PER_SECOND;
}

export function peakRssMiB(pid: number | undefined) {
  return Number(readFileSync(`/proc/${pid}/status`, "utf8").match(/VmHWM:\s+(\d+)/)?.[1]) / 1024;
}
