/** Which zone an ASG launches in, and when it finds its zones out of balance. */
import type { Group } from "./types.ts";
import type { World } from "./world.ts";

export function shiftedZoneOf(world: World, { settings }: Group) {
  return settings.AvailabilityZoneImpairmentPolicy?.ZonalShiftEnabled ? world.shiftedZone : undefined;
}

export function emptiestZone(world: World, group: Group, population: (zone: string) => number) {
  const open = group.zones.filter((zone) => zone !== shiftedZoneOf(world, group));
  const zones = open.length > 0 ? open : group.zones;
  return (world.switches.zoneTies === "first" ? zones : zones.toReversed()).reduce((best, next) =>
    population(next) < population(best) ? next : best,
  );
}

/** The zones from which `AZRebalance` would move an instance now. */
export function overfullZones(world: World, group: Group) {
  const isBusy = group.refresh || group.active.size !== group.desired || group.awaitingReplacement.size > 0;
  if (isBusy || group.suspended.has("AZRebalance") || group.suspended.has("Launch") || shiftedZoneOf(world, group))
    return [];
  const population = (zone: string) => group.activeByZone.get(zone) ?? 0;
  const fewest = Math.min(...group.zones.map(population));
  return group.zones.filter((zone) => population(zone) > fewest + 1).sort((a, b) => population(b) - population(a));
}
