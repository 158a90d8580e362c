import type { Target } from "../model/fleet.ts";

/**
 * Whether a rollout has to wait for an instance's target. AWS registers it in a balancer that is attached to its group.
 * Any other balancer may never want it, so only one that has begun its health checks counts.
 */
export function isAwaitedTarget(state: Target["state"] | undefined, isAttached: boolean): boolean {
  return isAttached ? state !== "healthy" && state !== "unused" : state === "starting" || state === "shifted-away";
}

/** What the awaited targets are, as in "i-1 is ... the target group". */
export function plightOfTargets(states: readonly (Target["state"] | undefined)[]): string {
  return states.every((state) => state === "shifted-away") ? "kept by a zonal shift out of" : "not healthy in";
}
