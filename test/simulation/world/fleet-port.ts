import { AutoScalingApi } from "../../../src/aws/auto-scaling.ts";
import { AwsFleet } from "../../../src/aws/fleet.ts";
import { tagsOf } from "../../../src/aws/shapes.ts";
import type { TemplateRef } from "../../../src/core/fleet.ts";
import type { Service } from "../../lab/aws/cloud.ts";
import type { Replica } from "./replica.ts";

/** Stands in for an SDK client: `client.describeWarmPool(input)` becomes that action on the lab's model. */
function clientOf(replica: Replica, service: Service) {
  const method = (name: string) => (input: object) => {
    const action = name[0].toUpperCase() + name.slice(1);
    return replica.call("aws", action, input, () => replica.world.cloud.apply(service, action, input));
  };
  return new Proxy({} as Record<string, ReturnType<typeof method>>, { get: (_, name: string) => method(name) });
}

/** The product's own adapter, without the SDK and the rate limiter, which keep real time. */
export function fleetPort(replica: Replica) {
  const autoScaling = clientOf(replica, "autoscaling");
  const call = (_action: string, send: (client: object) => Promise<unknown>) => send(autoScaling);
  const machine = async (id: string) => {
    const reply = await clientOf(replica, "ec2")
      .describeInstances({ InstanceIds: [id] })
      .catch((error: Error) => (error.name.startsWith("InvalidInstanceID.") ? undefined : Promise.reject(error)));
    const found = reply?.Reservations[0]?.Instances[0];
    return found && { state: found.State.Name, tags: tagsOf(found.Tags), addresses: [found.PrivateIpAddress] };
  };
  const templateVersions = async ({ id }: TemplateRef) => {
    const reply = await clientOf(replica, "ec2").describeLaunchTemplates({ LaunchTemplateIds: [id] });
    const [{ LatestVersionNumber, DefaultVersionNumber }] = reply.LaunchTemplates;
    return { latest: LatestVersionNumber, default: DefaultVersionNumber };
  };
  return new AwsFleet(
    { call, callFirst: call, pages: AutoScalingApi.prototype.pages } as never,
    { machine, templateVersions } as never,
  );
}
