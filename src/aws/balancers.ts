import type { ElasticLoadBalancing } from "@aws-sdk/client-elastic-load-balancing";
import type {
  ElasticLoadBalancingV2,
  TargetHealth,
  TargetHealthDescription,
} from "@aws-sdk/client-elastic-load-balancing-v2";
import { failureOf, unlessDenied } from "../core/model/errors.ts";
import type { BalancerRef, Target } from "../core/model/fleet.ts";
import type { Balancers } from "../core/model/ports.ts";
import { SECOND_MS } from "../core/model/time.ts";
import { chunksOf } from "../runtime/batcher.ts";
import { type Clock, systemClock } from "../runtime/clock.ts";
import type { Account } from "./account.ts";
import { ElbApi, type ElbClients, elbClients } from "./elb.ts";

const DEFAULT_DELAY_SECONDS = 300;
const LARGEST_PAGE = 400;
/** ELB documents no limit. This keeps a request small, and the search for a target that spoils it short. */
const LARGEST_BATCH = 200;
const GONE_TARGET = /InvalidTarget|InvalidEndPoint|InvalidInstance/;

/** `unavailable` is a target whose health checks are off, and which gets traffic. */
const TARGET_STATES: Readonly<Record<string, Target["state"]>> = {
  healthy: "healthy",
  unavailable: "healthy",
  initial: "starting",
  unhealthy: "unhealthy",
  draining: "draining",
  "unhealthy.draining": "draining",
};

type Registration = Pick<Target, "instanceId" | "port">;

/** ELB also calls a stopped or unregistered target `unused`. Those are left out. */
function stateOf({ State, Reason }: TargetHealth = {}): Target["state"] | undefined {
  return Reason === "Target.NotInUse" ? "unused" : TARGET_STATES[State ?? ""];
}

/** A shift that works through DNS may show on every target, and then says nothing of which zone it is. */
function shiftedAwayIn(targets: readonly TargetHealthDescription[]): Set<TargetHealthDescription> {
  const healthy = targets.filter(({ TargetHealth: health }) => stateOf(health) === "healthy");
  const {
    zonal_shift_active: overridden = [],
    zonal_shift_delegated_to_dns: byDns = [],
    no_override: others,
  } = Object.groupBy(healthy, ({ AdministrativeOverride: override }) => override?.State ?? "unknown");
  return new Set([...overridden, ...(others ? byDns : [])]);
}

function classicStateOf(state: string | undefined, description = ""): Target["state"] {
  if (/deregistration/i.test(description)) return "draining";
  if (state === "InService") return "healthy";
  if (/not configured to route traffic/i.test(description)) return "unused";
  return /registration is still in progress|pending state/i.test(description) ? "starting" : "unhealthy";
}

function isTargetGroup(balancerId: string): boolean {
  return balancerId.startsWith("arn:");
}

/** A balancer or instance that has gone since the scan needs nothing done. */
function unlessGone<Reply>(reply: Promise<Reply>): Promise<Reply | undefined> {
  return reply.catch((error: Error) => {
    if (error.name.includes("NotFound") || GONE_TARGET.test(error.name)) return undefined;
    throw error;
  });
}

/** One instance that has gone can have a whole batch refused, and the others in it still need deregistering. */
function unlessGoneAlone(reply: Promise<unknown>, targets: readonly Registration[]): Promise<unknown> {
  return reply.catch((error: Error) =>
    targets.length > 1 && GONE_TARGET.test(error.name) ? Promise.reject(error) : unlessGone(reply),
  );
}

/** ALB and NLB target groups of instances, and Classic balancers. */
export class AwsBalancers implements Balancers {
  readonly #clients: ElbClients;
  readonly #v2: ElbApi<ElasticLoadBalancingV2>;
  readonly #classic: ElbApi<ElasticLoadBalancing>;
  /** By balancer id, the deregistration that is waiting for its turn, and which later targets can still join. */
  readonly #batches = new Map<string, { targets: Registration[]; done: Promise<void> }>();

  constructor(account: Account, clients: ElbClients = elbClients(account), clock: Clock = systemClock) {
    this.#clients = clients;
    this.#v2 = new ElbApi(account, clients.v2, clock);
    this.#classic = new ElbApi(account, clients.classic, clock);
  }

  /** Loading the two clients takes a tenth of a second, which the first drain should not have to spend. */
  async warmUp(): Promise<void> {
    await Promise.all([this.#clients.v2(), this.#clients.classic()]);
  }

  async list(onDenied: (error: unknown) => void): Promise<BalancerRef[]> {
    return (await unlessDenied([this.#targetGroups(), this.#classicBalancers()], onDenied)).flat();
  }

  async targets(id: string): Promise<Target[]> {
    if (!isTargetGroup(id)) {
      const reply = await this.#classic.read("elasticloadbalancing:DescribeInstanceHealth", (client) =>
        unlessGone(client.describeInstanceHealth({ LoadBalancerName: id })),
      );
      return (reply?.InstanceStates ?? []).map(({ InstanceId = "", State, Description }) => ({
        instanceId: InstanceId,
        port: undefined,
        state: classicStateOf(State, Description),
      }));
    }
    const reply = await this.#v2.read("elasticloadbalancing:DescribeTargetHealth", (client) =>
      unlessGone(client.describeTargetHealth({ TargetGroupArn: id })),
    );
    const targets = reply?.TargetHealthDescriptions ?? [];
    const shifted = shiftedAwayIn(targets);
    return targets.flatMap((each) => {
      const state = shifted.has(each) ? "shifted-away" : stateOf(each.TargetHealth);
      return state ? [{ instanceId: each.Target?.Id ?? "", port: each.Target?.Port, state }] : [];
    });
  }

  async drainDelayMs(id: string): Promise<number> {
    if (!isTargetGroup(id)) {
      const reply = await this.#classic.read("elasticloadbalancing:DescribeLoadBalancerAttributes", (client) =>
        unlessGone(client.describeLoadBalancerAttributes({ LoadBalancerName: id })),
      );
      const draining = reply?.LoadBalancerAttributes?.ConnectionDraining;
      return draining?.Enabled ? (draining.Timeout ?? DEFAULT_DELAY_SECONDS) * SECOND_MS : 0;
    }
    const reply = await this.#v2.read("elasticloadbalancing:DescribeTargetGroupAttributes", (client) =>
      unlessGone(client.describeTargetGroupAttributes({ TargetGroupArn: id })),
    );
    const delay = reply?.Attributes?.find(({ Key }) => Key === "deregistration_delay.timeout_seconds");
    return reply ? Number(delay?.Value ?? DEFAULT_DELAY_SECONDS) * SECOND_MS : 0;
  }

  deregister(id: string, instanceId: string, port: number | undefined): Promise<void> {
    let batch = this.#batches.get(id);
    if (batch === undefined || batch.targets.length === LARGEST_BATCH) {
      const targets: Registration[] = [];
      const close = (): void => void (this.#batches.get(id)?.targets === targets && this.#batches.delete(id));
      batch = { targets, done: this.#deregisterAll(id, targets, close).finally(close) };
      this.#batches.set(id, batch);
    }
    batch.targets.push({ instanceId, port });
    return batch.done;
  }

  async register(id: string, InstanceId: string, Port: number | undefined): Promise<void> {
    await (isTargetGroup(id)
      ? this.#v2.write("elasticloadbalancing:RegisterTargets", (client) =>
          unlessGone(client.registerTargets({ TargetGroupArn: id, Targets: [{ Id: InstanceId, Port }] })),
        )
      : this.#classic.write("elasticloadbalancing:RegisterInstancesWithLoadBalancer", (client) =>
          unlessGone(client.registerInstancesWithLoadBalancer({ LoadBalancerName: id, Instances: [{ InstanceId }] })),
        ));
  }

  /** `targets` may grow until `onTurn` is called. */
  async #deregisterAll(id: string, targets: readonly Registration[], onTurn?: () => void): Promise<void> {
    try {
      await (isTargetGroup(id)
        ? this.#v2.write("elasticloadbalancing:DeregisterTargets", (client) => {
            onTurn?.();
            const Targets = targets.map(({ instanceId, port }) => ({ Id: instanceId, Port: port }));
            return unlessGoneAlone(client.deregisterTargets({ TargetGroupArn: id, Targets }), targets);
          })
        : this.#classic.write("elasticloadbalancing:DeregisterInstancesFromLoadBalancer", (client) => {
            onTurn?.();
            const Instances = targets.map(({ instanceId }) => ({ InstanceId: instanceId }));
            const reply = client.deregisterInstancesFromLoadBalancer({ LoadBalancerName: id, Instances });
            return unlessGoneAlone(reply, targets);
          }));
    } catch (error) {
      if (!GONE_TARGET.test(failureOf(error)?.code ?? "")) throw error;
      const halves = chunksOf(targets, Math.ceil(targets.length / 2));
      await Promise.all(halves.map((half) => this.#deregisterAll(id, half)));
    }
  }

  async #targetGroups(): Promise<BalancerRef[]> {
    const pages = await this.#v2.pages("elasticloadbalancing:DescribeTargetGroups", (client, Marker) =>
      client.describeTargetGroups({ Marker, PageSize: LARGEST_PAGE }),
    );
    return pages
      .flatMap((page) => page.TargetGroups ?? [])
      .filter(({ TargetType }) => TargetType === "instance")
      .map(({ TargetGroupArn = "", TargetGroupName = "" }) => ({ id: TargetGroupArn, name: TargetGroupName }));
  }

  async #classicBalancers(): Promise<BalancerRef[]> {
    const pages = await this.#classic.pages("elasticloadbalancing:DescribeLoadBalancers", (client, Marker) =>
      client.describeLoadBalancers({ Marker, PageSize: LARGEST_PAGE }),
    );
    return pages
      .flatMap((page) => page.LoadBalancerDescriptions ?? [])
      .filter(({ Instances = [] }) => Instances.length > 0)
      .map(({ LoadBalancerName = "" }) => ({ id: LoadBalancerName, name: LoadBalancerName }));
  }
}
