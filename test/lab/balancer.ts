import type { Cloud } from "./aws/cloud.ts";
import type { BalancerOptions as CloudOptions } from "./aws/model/balancers.ts";
import type { KubeObject } from "./kube/api.ts";
import type { Cluster } from "./kube/cluster.ts";
import { hasCondition } from "./kube/pods.ts";

export const EXCLUSION_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers";

export type BalancerOptions = Omit<CloudOptions, "name"> & { kind?: "targetGroup" | "classic" };

/**
 * A balancer that no group is attached to, with a stand-in for the controller that registers Ready nodes in it. The
 * stand-in never deregisters one, so a node that leaves was taken out by the product.
 */
export class Balancer {
  readonly name: string;
  readonly #cloud: Cloud;
  readonly #cluster: Cluster;
  readonly #model: ReturnType<Cloud["createTargetGroup"]>;
  readonly #registered = new Set<string>();

  /** The nodes that are Ready already skip the first health checks. */
  constructor(cloud: Cloud, cluster: Cluster, name: string, { kind, healthyAfterMs = 0, ...options }: BalancerOptions) {
    const settings = { name, deregistrationDelaySeconds: 1, ...options };
    this.name = name;
    this.#cloud = cloud;
    this.#cluster = cluster;
    this.#model = kind === "classic" ? cloud.createClassicBalancer(settings) : cloud.createTargetGroup(settings);
    for (const node of cluster.nodes.all()) this.#onNode(node);
    this.#model.healthyAfterMs = healthyAfterMs;
    cluster.nodes.on("change", this.#onNode);
  }

  healthy = () => this.#cloud.healthyTargets(this.name);

  /** Undefined once its last connection has ended. */
  stateOf = ({ id }: { id: string }) => this.#model.targets.get(id)?.get(this.#model.port)?.state;

  stop() {
    this.#cluster.nodes.off("change", this.#onNode);
  }

  #onNode = (node: KubeObject | undefined) => {
    const id = node?.spec.providerID?.split("/").at(-1);
    if (!id || this.#registered.has(id) || !hasCondition(node, "Ready")) return;
    if (EXCLUSION_LABEL in node.metadata.labels || this.#cloud.instance(id).ec2State !== "running") return;
    this.#registered.add(id);
    const { kind, arn, name } = this.#model;
    if (kind === "classic") {
      const input = { LoadBalancerName: name, Instances: [{ InstanceId: id }] };
      this.#cloud.apply("elb", "RegisterInstancesWithLoadBalancer", input);
    } else {
      this.#cloud.apply("elbv2", "RegisterTargets", { TargetGroupArn: arn, Targets: [{ Id: id }] });
    }
  };
}
