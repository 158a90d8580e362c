import { CONTROLS, type Controls, withoutPauses, withPauses } from "../../../src/core/controls/controls.ts";
import { HISTORY, HISTORY_LEASE_NAME } from "../../../src/core/history/history.ts";
import { BRAKES } from "../../../src/core/verdict/brake.ts";
import { ROLLOUTS } from "../../../src/core/verdict/rollout-record.ts";
import type { World } from "./world.ts";

/** What the commands that need only a kubeconfig do to the controller's Lease, and read from it. */

export function editControls({ api, clock }: World, edit: (controls: Controls, nowMs: number) => Controls) {
  for (const [name, lease] of api.leases) {
    if (name === HISTORY_LEASE_NAME) continue;
    const annotations = { ...lease.annotations, [CONTROLS.key]: CONTROLS.write(edit(CONTROLS.of(lease), clock.now())) };
    api.writeLease(name, { ...lease, annotations }, lease);
  }
}

export function pause(world: World, { instanceId, forMs }: { instanceId?: string; forMs?: number } = {}) {
  editControls(world, (controls, at) =>
    withPauses(controls, [{ instanceId, at, until: forMs === undefined ? undefined : at + forMs }], at),
  );
}

export function release(world: World, instanceId: string) {
  editControls(world, (controls, at) => ({ ...controls, releases: [...controls.releases, { instanceId, at }] }));
}

export function overrule(world: World, group: string) {
  editControls(world, (controls, at) => ({ ...controls, overrules: [...controls.overrules, { group, at }] }));
}

export const resume = (world: World) =>
  editControls(world, (controls, at) => withoutPauses(controls, controls.pauses, at));
export const controlsOf = ({ api }: World) => CONTROLS.of(api.leases.get("lastcall"));
export const brakesOf = ({ api }: World) => BRAKES.of(api.leases.get("lastcall")).brakes;
export const rolloutsOf = ({ api }: World) => ROLLOUTS.of(api.leases.get("lastcall")).rollouts;
export const historyOf = ({ api }: World) => HISTORY.of(api.leases.get(HISTORY_LEASE_NAME));
