import type { PodView } from "../model/cluster.ts";
import type { Resources } from "../model/scheduling.ts";

export const NO_RESOURCES: Resources = { cpuMillis: 0, memoryBytes: 0, pods: 0 };

/** A device plugin, a controller or DRA serves it, and not the kubelet. */
export function isExtendedResource(name: string): boolean {
  return name.includes("/");
}

export function combine(a: Resources, b: Resources, merge: (a: number, b: number) => number): Resources {
  const others = Object.keys({ ...a.others, ...b.others }).map(
    (name) => [name, merge(a.others?.[name] ?? 0, b.others?.[name] ?? 0)] as const,
  );
  return {
    cpuMillis: merge(a.cpuMillis, b.cpuMillis),
    memoryBytes: merge(a.memoryBytes, b.memoryBytes),
    pods: merge(a.pods, b.pods),
    ...(others.length > 0 && { others: Object.fromEntries(others) }),
  };
}

export function sumOf(a: Resources, b: Resources): Resources {
  return combine(a, b, (one, other) => one + other);
}

export function without(names: readonly string[], resources: Resources): Resources {
  if (names.length === 0) return resources;
  const others = Object.entries(resources.others ?? {}).filter(([name]) => !names.includes(name));
  return { ...resources, others: Object.fromEntries(others) };
}

/** The first resource of which the room has too little. A pod that asks for none of one fits where it is overcommitted. */
export function lackingResource({ requests }: PodView, room: Resources): string | undefined {
  const exceeds = (wanted: number, free = 0): boolean => wanted > 0 && wanted > free;
  if (exceeds(requests.pods, room.pods)) return "pods";
  if (exceeds(requests.cpuMillis, room.cpuMillis)) return "cpu";
  if (exceeds(requests.memoryBytes, room.memoryBytes)) return "memory";
  return Object.entries(requests.others ?? {}).find(([name, wanted]) => exceeds(wanted, room.others?.[name]))?.[0];
}

export function hasRoomFor(pod: PodView, room: Resources): boolean {
  return lackingResource(pod, room) === undefined;
}

export function roomLeft(room: Resources, pods: readonly PodView[]): Resources {
  return pods
    .filter(({ phase }) => phase !== "finished")
    .reduce((left, { requests }) => combine(left, requests, (free, taken) => free - taken), room);
}
