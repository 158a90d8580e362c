import type { Balancer, Target } from "./types.ts";
import { ACCOUNT, REGION } from "./types.ts";
import type { World } from "./world.ts";

export type BalancerOptions = { name: string } & Partial<
  Pick<Balancer, "targetType" | "port" | "deregistrationDelaySeconds" | "healthyAfterMs" | "zones" | "zonalShift">
>;

export function createBalancer(world: World, kind: Balancer["kind"], options: BalancerOptions) {
  const suffix = (++world.serials.other).toString(16).padStart(16, "0");
  const resource = kind === "classic" ? `loadbalancer/${options.name}` : `targetgroup/${options.name}/${suffix}`;
  const balancer: Balancer = {
    kind,
    arn: `arn:aws:elasticloadbalancing:${REGION}:${ACCOUNT}:${resource}`,
    targetType: "instance",
    port: 80,
    deregistrationDelaySeconds: 300,
    healthyAfterMs: 0,
    targets: new Map(),
    ...options,
  };
  world.balancers.set(balancer.arn, balancer);
  return balancer;
}

export function findBalancer(world: World, kind: Balancer["kind"], nameOrArn: string | undefined) {
  return world.balancers.values().find((b) => b.kind === kind && (b.name === nameOrArn || b.arn === nameOrArn));
}

export function targetsOf(balancer: Balancer) {
  return [...balancer.targets.values()].flatMap((byPort) => [...byPort.values()]);
}

/** Such a target is registered, and gets neither health checks nor traffic. */
export function isNotInUse({ instances }: World, { zones }: Balancer, id: string) {
  return zones !== undefined && !zones.includes(instances.get(id)?.zone ?? "");
}

export function healthyTargets(balancer: Balancer) {
  return [...new Set(targetsOf(balancer).flatMap((target) => (target.state === "healthy" ? target.id : [])))];
}

function setTargetState(world: World, balancer: Balancer, target: Target, state: Target["state"]) {
  target.cancelTimer?.();
  if (state !== "draining" && isNotInUse(world, balancer, target.id)) return;
  const changed = (target.state === "healthy") !== (state === "healthy");
  target.state = state;
  if (changed && world.events.listenerCount("healthyTargetsChanged")) {
    const { name, arn } = balancer;
    world.events.emit("healthyTargetsChanged", { name, arn, healthy: healthyTargets(balancer) });
  }
}

export function register(world: World, balancer: Balancer, id: string, port = balancer.port, atOnce = false) {
  const byPort = balancer.targets.get(id) ?? new Map<number, Target>();
  const known = byPort.get(port);
  if (known && known.state !== "draining") return;
  known?.cancelTimer?.();
  const target: Target = { id, port, state: "initial", onDrained: [] };
  balancer.targets.set(id, byPort.set(port, target));
  const pass = () => setTargetState(world, balancer, target, "healthy");
  if (atOnce) pass();
  else target.cancelTimer = world.after(balancer.healthyAfterMs, pass);
  for (const drained of known?.onDrained ?? []) drained();
}

export function deregister(world: World, balancer: Balancer, id: string, port = balancer.port, drained = () => {}) {
  const byPort = balancer.targets.get(id);
  const target = byPort?.get(port);
  if (!byPort || !target) return drained();
  target.onDrained.push(drained);
  if (target.state === "draining") return;
  setTargetState(world, balancer, target, "draining");
  target.cancelTimer = world.after(balancer.deregistrationDelaySeconds * 1000, () => {
    byPort.delete(port);
    if (!byPort.size) balancer.targets.delete(id);
    for (const waiter of target.onDrained) waiter();
  });
}

/** Health checks follow the machine's power. */
export function setTargetHealth(world: World, id: string, state: "healthy" | "unhealthy") {
  for (const balancer of world.balancers.values()) {
    for (const target of balancer.targets.get(id)?.values() ?? []) {
      if (target.state !== "draining") setTargetState(world, balancer, target, state);
    }
  }
}
