import { setTargetHealth } from "./balancers.ts";
import type { Build, Instance, PowerOffReason } from "./types.ts";
import { ACCOUNT, REGION } from "./types.ts";
import type { World } from "./world.ts";

export function createMachine(world: World, fields: Build & Pick<Instance, "zone"> & Partial<Instance>) {
  const serial = ++world.serials.instance;
  const id = `i-${serial.toString(16).padStart(17, "0")}`;
  const octets = [10, (serial >> 16) & 255, (serial >> 8) & 255, serial & 255];
  const instance: Instance = {
    id,
    providerId: `aws:///${fields.zone}/${id}`,
    privateIp: octets.join("."),
    privateDnsName: `ip-${octets.join("-")}.ec2.internal`,
    launchedAtMs: world.clock.now(),
    tags: {},
    state: "",
    ec2State: "running",
    healthy: true,
    protected: false,
    spot: false,
    actions: new Map(),
    ...fields,
  };
  world.instances.set(id, instance);
  return instance;
}

export function announceMachine(world: World, instance: Instance) {
  world.events.emit("launched", instance);
  world.events.emit("poweredOn", instance);
}

export function publishEc2Event(world: World, instance: Instance, detailType: string, detail: object = {}) {
  const arn = `arn:aws:ec2:${REGION}:${ACCOUNT}:instance/${instance.id}`;
  world.publish("aws.ec2", detailType, arn, { "instance-id": instance.id, ...detail });
}

function setEc2State(world: World, instance: Instance, state: Instance["ec2State"]) {
  instance.ec2State = state;
  publishEc2Event(world, instance, "EC2 Instance State-change Notification", { state });
}

export function powerOn(world: World, instance: Instance) {
  if (instance.ec2State !== "stopped") return;
  instance.launchedAtMs = world.clock.now();
  setEc2State(world, instance, "running");
  setTargetHealth(world, instance.id, "healthy");
  world.events.emit("poweredOn", instance);
}

export function powerOff(world: World, instance: Instance, reason: Exclude<PowerOffReason, "rootVolume">) {
  const wasRunning = instance.ec2State === "running";
  const forGood = reason === "terminated";
  if (instance.ec2State === "terminated" || (!wasRunning && !forGood)) return;
  setEc2State(world, instance, forGood ? "shutting-down" : "stopping");
  setEc2State(world, instance, forGood ? "terminated" : "stopped");
  setTargetHealth(world, instance.id, "unhealthy");
  world.events.emit("poweredOff", instance, reason);
  if (forGood) world.after(3600_000, () => world.instances.delete(instance.id));
}
