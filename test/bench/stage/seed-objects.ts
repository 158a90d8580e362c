import { createHash } from "node:crypto";
import type { KubeObject } from "../../lab/kube/api.ts";

const digest = (text: string) => createHash("sha256").update(text).digest("hex");

const IMAGES = Array.from({ length: 25 }, (_, index) => {
  const repository = `registry.example.com/platform/service-${index}`;
  return { names: [`${repository}@sha256:${digest(repository)}`, `${repository}:v1.${index}.0`], sizeBytes: 2e8 };
});

/** Adds what a real kubelet and cloud provider put on a Node, which is most of its size. */
export function dressNode({ metadata, status }: KubeObject) {
  const now = new Date().toISOString();
  const times = { lastHeartbeatTime: now, lastTransitionTime: now };
  const id = digest(metadata.name).slice(0, 32);
  const { labels } = metadata;
  Object.assign(labels, {
    "beta.kubernetes.io/arch": "amd64",
    "beta.kubernetes.io/instance-type": labels["node.kubernetes.io/instance-type"],
    "beta.kubernetes.io/os": "linux",
    "failure-domain.beta.kubernetes.io/region": labels["topology.kubernetes.io/region"],
    "failure-domain.beta.kubernetes.io/zone": labels["topology.kubernetes.io/zone"],
    "k8s.io/cloud-provider-aws": id,
    "kubernetes.io/arch": "amd64",
    "topology.ebs.csi.aws.com/zone": labels["topology.kubernetes.io/zone"],
  });
  metadata.annotations = {
    "alpha.kubernetes.io/provided-node-ip": status.addresses[0].address,
    "csi.volume.kubernetes.io/nodeid": JSON.stringify({ "ebs.csi.aws.com": id }),
    "node.alpha.kubernetes.io/ttl": "0",
    "volumes.kubernetes.io/controller-managed-attach-detach": "true",
  };
  for (const kind of ["Memory", "Disk", "PID"]) {
    const reason = `KubeletHasNo${kind}Pressure`;
    const message = `kubelet has no ${kind} pressure`;
    status.conditions.push({ type: `${kind}Pressure`, status: "False", reason, message, ...times });
  }
  status.images = IMAGES;
  Object.assign(status.nodeInfo, {
    architecture: "amd64",
    bootID: id,
    containerRuntimeVersion: "containerd://2.1.4",
    kernelVersion: "6.12.46-66.121.amzn2023.x86_64",
    machineID: id,
    operatingSystem: "linux",
    osImage: "Amazon Linux 2023",
    systemUUID: id,
  });
}

/** A node agent's settings make its pod several times the size of the bare one that the other workloads use. */
export const AGENT_CONTAINER = {
  name: "main",
  image: "stand-in",
  env: Array.from({ length: 60 }, (_, index) => ({ name: `AGENT_SETTING_${index}`, value: digest(String(index)) })),
};
