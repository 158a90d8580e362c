import type { ElasticLoadBalancing } from "@aws-sdk/client-elastic-load-balancing";
import type { ElasticLoadBalancingV2 } from "@aws-sdk/client-elastic-load-balancing-v2";
import PQueue from "p-queue";
import { unlessDenied } from "../core/errors.ts";
import type { Balancer, Target } from "../core/fleet.ts";
import type { Balancers } from "../core/ports.ts";
import { SECOND_MS } from "../core/time.ts";
import { type Account, lazily } from "./account.ts";

const DEFAULT_DELAY_SECONDS = 300;

/** `unavailable` is a target whose health checks are off, and which gets traffic. `unused` gets none, and is left out. */
const TARGET_STATES: Readonly<Record<string, Target["state"]>> = {
  healthy: "healthy",
  unavailable: "healthy",
  initial: "starting",
  unhealthy: "unhealthy",
  draining: "draining",
  "unhealthy.draining": "draining",
};

function classicStateOf(state: string | undefined, description = ""): Target["state"] {
  if (/deregistration/i.test(description)) return "draining";
  if (state === "InService") return "healthy";
  return /registration is still in progress|pending state/i.test(description) ? "starting" : "unhealthy";
}

function isTargetGroup(balancerId: string): boolean {
  return balancerId.startsWith("arn:");
}

/** A balancer or instance that has gone since the scan needs nothing done. */
function unlessGone<Reply>(reply: Promise<Reply>): Promise<Reply | undefined> {
  return reply.catch((error: Error) => {
    if (/NotFound|InvalidTarget|InvalidEndPoint|InvalidInstance/.test(error.name)) return undefined;
    throw error;
  });
}

/** ALB and NLB target groups of instances, and Classic balancers. */
export class AwsBalancers implements Balancers {
  readonly #account: Account;
  readonly #calls = new PQueue({ concurrency: 6 });
  readonly #v2: () => Promise<ElasticLoadBalancingV2>;
  readonly #classic: () => Promise<ElasticLoadBalancing>;

  constructor(account: Account) {
    this.#account = account;
    // A scan is hundreds of calls, and one that gives up on throttling would waste them all.
    const config = { ...account.clientConfig(), retryMode: "adaptive", maxAttempts: 6 };
    this.#v2 = lazily(
      async () => new (await import("@aws-sdk/client-elastic-load-balancing-v2")).ElasticLoadBalancingV2(config),
    );
    this.#classic = lazily(
      async () => new (await import("@aws-sdk/client-elastic-load-balancing")).ElasticLoadBalancing(config),
    );
  }

  /** Loading the two clients takes a tenth of a second, which the first drain should not have to spend. */
  async warmUp(): Promise<void> {
    await Promise.all([this.#v2(), this.#classic()]);
  }

  async scan(onDenied: (error: unknown) => void): Promise<Balancer[]> {
    const found = await unlessDenied([this.#targetGroups(), this.#classicBalancers()], onDenied);
    const reads = found.flat().map(async (balancer) => ({ ...balancer, targets: await this.targets(balancer.id) }));
    return unlessDenied(reads, onDenied);
  }

  async targets(id: string): Promise<Target[]> {
    if (!isTargetGroup(id)) {
      const reply = await this.#call("elasticloadbalancing:DescribeInstanceHealth", this.#classic, (client) =>
        unlessGone(client.describeInstanceHealth({ LoadBalancerName: id })),
      );
      return (reply?.InstanceStates ?? []).map(({ InstanceId = "", State, Description }) => ({
        instanceId: InstanceId,
        port: undefined,
        state: classicStateOf(State, Description),
      }));
    }
    const reply = await this.#call("elasticloadbalancing:DescribeTargetHealth", this.#v2, (client) =>
      unlessGone(client.describeTargetHealth({ TargetGroupArn: id })),
    );
    return (reply?.TargetHealthDescriptions ?? []).flatMap(({ Target: target, TargetHealth: health }) => {
      const state = TARGET_STATES[health?.State ?? ""];
      return state ? [{ instanceId: target?.Id ?? "", port: target?.Port, state }] : [];
    });
  }

  async drainDelayMs(id: string): Promise<number> {
    if (!isTargetGroup(id)) {
      const reply = await this.#call("elasticloadbalancing:DescribeLoadBalancerAttributes", this.#classic, (client) =>
        unlessGone(client.describeLoadBalancerAttributes({ LoadBalancerName: id })),
      );
      const draining = reply?.LoadBalancerAttributes?.ConnectionDraining;
      return draining?.Enabled ? (draining.Timeout ?? DEFAULT_DELAY_SECONDS) * SECOND_MS : 0;
    }
    const reply = await this.#call("elasticloadbalancing:DescribeTargetGroupAttributes", this.#v2, (client) =>
      unlessGone(client.describeTargetGroupAttributes({ TargetGroupArn: id })),
    );
    const delay = reply?.Attributes?.find(({ Key }) => Key === "deregistration_delay.timeout_seconds");
    return reply ? Number(delay?.Value ?? DEFAULT_DELAY_SECONDS) * SECOND_MS : 0;
  }

  async deregister(id: string, InstanceId: string, Port: number | undefined): Promise<void> {
    await (isTargetGroup(id)
      ? this.#call("elasticloadbalancing:DeregisterTargets", this.#v2, (client) =>
          unlessGone(client.deregisterTargets({ TargetGroupArn: id, Targets: [{ Id: InstanceId, Port }] })),
        )
      : this.#call("elasticloadbalancing:DeregisterInstancesFromLoadBalancer", this.#classic, (client) =>
          unlessGone(client.deregisterInstancesFromLoadBalancer({ LoadBalancerName: id, Instances: [{ InstanceId }] })),
        ));
  }

  async register(id: string, InstanceId: string, Port: number | undefined): Promise<void> {
    await (isTargetGroup(id)
      ? this.#call("elasticloadbalancing:RegisterTargets", this.#v2, (client) =>
          unlessGone(client.registerTargets({ TargetGroupArn: id, Targets: [{ Id: InstanceId, Port }] })),
        )
      : this.#call("elasticloadbalancing:RegisterInstancesWithLoadBalancer", this.#classic, (client) =>
          unlessGone(client.registerInstancesWithLoadBalancer({ LoadBalancerName: id, Instances: [{ InstanceId }] })),
        ));
  }

  async #targetGroups(): Promise<Omit<Balancer, "targets">[]> {
    const { paginateDescribeTargetGroups } = await import("@aws-sdk/client-elastic-load-balancing-v2");
    const pages = await this.#call("elasticloadbalancing:DescribeTargetGroups", this.#v2, (client) =>
      Array.fromAsync(paginateDescribeTargetGroups({ client }, {})),
    );
    return pages
      .flatMap((page) => page.TargetGroups ?? [])
      .filter(({ TargetType }) => TargetType === "instance")
      .map(({ TargetGroupArn = "", TargetGroupName = "" }) => ({ id: TargetGroupArn, name: TargetGroupName }));
  }

  async #classicBalancers(): Promise<Omit<Balancer, "targets">[]> {
    const { paginateDescribeLoadBalancers } = await import("@aws-sdk/client-elastic-load-balancing");
    const pages = await this.#call("elasticloadbalancing:DescribeLoadBalancers", this.#classic, (client) =>
      Array.fromAsync(paginateDescribeLoadBalancers({ client }, {})),
    );
    return pages
      .flatMap((page) => page.LoadBalancerDescriptions ?? [])
      .filter(({ Instances = [] }) => Instances.length > 0)
      .map(({ LoadBalancerName = "" }) => ({ id: LoadBalancerName, name: LoadBalancerName }));
  }

  async #call<Client, Reply>(
    action: string,
    load: () => Promise<Client>,
    send: (client: Client) => Promise<Reply>,
  ): Promise<Reply> {
    const client = await load();
    const priority = action.endsWith("Health") ? 0 : 1;
    return this.#calls.add(() => this.#account.call(action, () => send(client)), { priority });
  }
}
