/** Everything that can happen in a random run. A new notice or fault is one more entry here. */
import * as fc from "fast-check";
import { AwsError } from "../lab/aws/cloud.ts";
import { HOUR, MINUTE, SECOND } from "./world/clock.ts";
import type { World } from "./world/world.ts";

/** `pick` chooses among whatever exists when the incident comes, so that any value fits any fleet. */
interface Particulars {
  pick: number;
  forMs: number;
  variant: number;
}

type Happening = (world: World, particulars: Particulars) => unknown;

const among = <Item>(items: readonly Item[], pick: number) => items[pick % items.length];
const group = (world: World, pick: number) => among(world.cloud.groups(), pick);
const leaderOrOther = (world: World, pick: number) => (pick % 4 < 3 && world.leader()) || among(world.running(), pick);
const CALL_FAULTS = ["error", "hang", "throttle", "lose-reply"] as const;

function onInstance(happen: (world: World, id: string, particulars: Particulars) => unknown, states = /^InService/) {
  return (world: World, particulars: Particulars) => {
    const candidates = world.instances().filter(({ state, ec2State }) => states.test(state) && ec2State === "running");
    return candidates.length > 0 && happen(world, among(candidates, particulars.pick).id, particulars);
  };
}

const ANY_STATE = /^(?!Warmed)/;
const FOREIGN_MARKS = [
  { cordoned: true },
  { taints: [{ key: "example.com/quarantine", effect: "NoSchedule" }] },
  { labels: { "node.kubernetes.io/exclude-from-external-load-balancers": "true" } },
];

function refresh({ cloud }: World, name: string, variant: number) {
  const Preferences = among(
    [{ MinHealthyPercentage: 100, MaxHealthyPercentage: 150 }, { MinHealthyPercentage: 50 }],
    variant,
  );
  const Strategy = variant === 3 ? "ReplaceRootVolume" : "Rolling";
  cloud.apply("autoscaling", "StartInstanceRefresh", { AutoScalingGroupName: name, Strategy, Preferences });
}

export const NOTICES = {
  scaleIn: onInstance(({ cloud }, id) => cloud.scaleIn(id)),
  replace: onInstance(({ cloud }, InstanceId) =>
    cloud.apply("autoscaling", "SetInstanceHealth", { InstanceId, HealthStatus: "Unhealthy" }),
  ),
  resize: (world, { pick, variant }) => world.cloud.setDesired(group(world, pick).name, variant + 1),
  outAndBack: ({ cloud, clock }, { pick, forMs }) => {
    const pooled = cloud.groups().filter(({ warmPool, desired }) => warmPool && desired > 0);
    if (pooled.length === 0) return;
    const { name, desired } = among(pooled, pick);
    cloud.setDesired(name, desired - 1);
    clock.after(forMs + MINUTE, () => cloud.setDesired(name, desired));
  },
  toZero: (world, { pick }) => world.cloud.setDesired(group(world, pick).name, 0),
  refresh: (world, { pick, variant }) => refresh(world, group(world, pick).name, variant),
  badImage: (world, { pick, variant }) => {
    world.kubelets.imageIsBad = true;
    refresh(world, group(world, pick).name, variant);
  },
  spot: onInstance(({ cloud }, id) => cloud.interruptSpot(id), ANY_STATE),
  rebalance: onInstance(({ cloud }, id) => cloud.recommendRebalance(id)),
  maintenance: onInstance(({ cloud }, id, { variant }) =>
    cloud.scheduleHealthEvent(id, { startsInMs: among([10 * MINUTE, 2 * HOUR, 100 * HOUR], variant) }),
  ),
  powerCut: onInstance(
    ({ cloud }, id, { variant }) => (variant % 2 ? cloud.stopInstance(id) : cloud.terminateInstance(id)),
    ANY_STATE,
  ),
  deadKubelet: onInstance(({ kubelets }, id) => kubelets.kill(id), ANY_STATE),
  deletedNode: onInstance(({ api, kubelets }, id) => {
    kubelets.kill(id);
    api.later(0, () => kubelets.isAlive(id) || kubelets.deleteNode(id));
  }, ANY_STATE),
  foreignMark: onInstance(({ api }, id, { variant }) => {
    const node = api.nodeOf(id);
    const mark = among(FOREIGN_MARKS, variant);
    return node && api.patchNode(node, { ...mark, taints: [...node.taints, ...(mark.taints ?? [])] });
  }, ANY_STATE),
  morePods: ({ workloads, setup }, { pick, variant }) => {
    const { name, replicas = 1 } = among(setup.apps, pick);
    workloads.apply({ name, replicas: replicas + variant + 1 });
  },
} satisfies Record<string, Happening>;

export const FAULTS = {
  crashAfterEffect: ({ faults }, { pick }) => faults.crashAfter(pick + 1),
  kill: (world, { pick }) => leaderOrOther(world, pick)?.kill(),
  stop: (world, { pick }) => leaderOrOther(world, pick)?.stop(),
  freeze: (world, { pick, forMs }) => {
    const replica = leaderOrOther(world, pick);
    return replica && world.faults.freeze(replica, Math.min(forMs, MINUTE));
  },
  twoLeaders: ({ faults }, { forMs }) => faults.splitLease(forMs),
  apiServerDown: ({ faults }, { forMs, variant }) => faults.stopApiServer(forMs, among(["error", "hang"], variant)),
  partition: (world, { pick, forMs }) =>
    world.faults.disturb("kubernetes", "hang", forMs, { only: leaderOrOther(world, pick) }),
  flakyKubernetes: ({ faults }, { forMs, variant }) =>
    faults.disturb("kubernetes", among(CALL_FAULTS, variant), forMs, { share: 0.3 }),
  badWatches: ({ faults }, { forMs, variant }) =>
    faults.disturbWatches(among(["lag", "silence", "expire"], variant), forMs),
  awsDown: ({ faults }, { forMs, variant }) => faults.disturb("aws", among(CALL_FAULTS, variant), forMs),
  flakyAws: ({ faults }, { forMs, variant }) =>
    faults.disturb("aws", among(CALL_FAULTS, variant), forMs, { share: 0.3 }),
  purgeQueue: ({ queue }) => queue.messages.clear(),
} satisfies Record<string, Happening>;

export interface Incident extends Particulars {
  kind: keyof typeof NOTICES | keyof typeof FAULTS;
  /** After the incident before it. */
  afterMs: number;
}

const incidentOf = (happenings: object) =>
  fc.record({
    kind: fc.constantFrom(...(Object.keys(happenings) as Incident["kind"][])),
    afterMs: fc.constantFrom(0, 100, SECOND, 3 * SECOND, 10 * SECOND, 40 * SECOND),
    pick: fc.nat(11),
    variant: fc.nat(3),
    forMs: fc.constantFrom(5 * SECOND, 20 * SECOND, 70 * SECOND, 4 * MINUTE),
  });

export const incidents = fc.array(fc.oneof(incidentOf(NOTICES), incidentOf(FAULTS)), {
  minLength: 1,
  maxLength: 14,
  size: "max",
});

export function happen(world: World, incident: Incident) {
  try {
    ({ ...NOTICES, ...FAULTS })[incident.kind](world, incident);
  } catch (error) {
    // AWS refuses some, such as a second refresh of one group.
    if (!(error instanceof AwsError)) throw error;
  }
}
