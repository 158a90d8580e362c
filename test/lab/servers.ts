import { type Clock, Cloud } from "./aws/cloud.ts";
import { startAwsServer } from "./aws/server.ts";
import { renderAccess } from "./chart.ts";
import type { KubeObject } from "./kube/api.ts";
import { Cluster } from "./kube/cluster.ts";
import { ControlPlane, type PlaneOptions } from "./kube/control-plane.ts";
import { startMoto } from "./queue.ts";
import { scratchFolder } from "./support/child.ts";

export type Servers = Awaited<ReturnType<typeof startServers>>;

/**
 * The part of the lab that takes seconds to start. One set serves many labs, one after another.
 * `access` is the controller's account and roles; leave it empty where the chart will be installed.
 */
export async function startServers(
  access?: KubeObject[],
  { clock, ...options }: PlaneOptions & { clock?: Clock } = {},
) {
  const folder = scratchFolder();
  const plane = new ControlPlane(folder.path, options);
  const cloud = new Cloud({ clock });
  const [moto, aws] = await Promise.all([
    startMoto(options.clusterAddress),
    startAwsServer(cloud, options.clusterAddress),
    plane.start(),
  ]);
  const cluster = new Cluster(plane);
  if (access?.length !== 0) await cluster.createControllerAccount(access ?? (await renderAccess()));
  return {
    folder: folder.path,
    plane,
    cluster,
    cloud,
    awsUrl: aws.url,
    motoUrl: moto.url,
    motoPid: moto.pid,
    async stop() {
      cloud.reset();
      cluster.stop();
      await Promise.all([plane.stop(), moto.stop(), aws.close()]);
      folder.remove();
    },
  };
}
