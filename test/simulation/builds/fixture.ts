import type { GroupOptions } from "../../lab/aws/cloud.ts";
import { group, rolloutFixture } from "../rollouts/fixture.ts";
import { pass } from "../rollouts/operator.ts";
import { HOUR, MINUTE } from "../world/clock.ts";
import type { PodFault } from "../world/kubelets.ts";
import type { Setup } from "../world/world.ts";

export const LAUNCH_FIRST = { MinHealthyPercentage: 100, MaxHealthyPercentage: 110, InstanceWarmup: 60 };
export const HALF_AT_ONCE = { MinHealthyPercentage: 50, InstanceWarmup: 120 };

/** Group `blue` under the checker, whose pods have served for a while. */
export async function buildFixture(blue: Partial<GroupOptions>, setup: Partial<Setup>, others: GroupOptions[] = []) {
  const world = await rolloutFixture([group("blue", { max: 20, ...blue }), ...others], setup);
  const { api, cloud, workloads, kubelets, simulation } = world;
  await pass(world, 5 * MINUTE);
  const readyCount = (name: string) => workloads.podsOf(name).filter((pod) => pod.ready && !pod.stopping).length;
  const lowestReady: Record<string, number> = {};
  api.pods.listeners.add(() => {
    for (const name of workloads.apps.keys())
      lowestReady[name] = Math.min(lowestReady[name] ?? Infinity, readyCount(name));
  });
  const said = (event: string) => simulation.reports.filter((report) => report.event === event);
  const onBlue = (action: string, input = {}) =>
    cloud.apply("autoscaling", action, { AutoScalingGroupName: "blue", ...input });
  return {
    ...{ world, readyCount, lowestReady, said, onBlue },
    /** On every machine that starts from now on, and of which `isBad` is true. */
    spoil(fault: PodFault, isBad = ({ template }) => template?.version === 2) {
      cloud.on("poweredOn", (instance) => isBad(instance) && kubelets.podFaults.set(instance.id, fault));
    },
    /** As Terraform does it. */
    apply(Preferences: object, Version?: string) {
      if (Version) onBlue("UpdateAutoScalingGroup", { LaunchTemplate: { LaunchTemplateName: "blue", Version } });
      onBlue("StartInstanceRefresh", { Preferences });
    },
    async untilSaid(event: string) {
      if (!(await pass(world, HOUR, () => said(event).length > 0))) throw new Error(`${event} was never reported`);
      await pass(world, MINUTE);
    },
    openHooks: () => world.instances().filter(({ state }) => state === "Terminating:Wait").length,
    versions: () => cloud.instancesOf("blue").map(({ template }) => template?.version),
    suspended: () => [...cloud.group("blue").suspended],
  };
}
