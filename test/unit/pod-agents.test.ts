import { expect, test } from "vitest";
import { slimPod } from "../../src/kube/pods.ts";

const PRIVILEGED = { securityContext: { privileged: true } };
const host = (...paths: string[]) => paths.map((path, index) => ({ name: `v${index}`, hostPath: { path } }));
const CLAIM = { name: "data", persistentVolumeClaim: { claimName: "data" } };
const SHARES_MOUNTS = { volumeMounts: [{ name: "v0", mountPath: "/mnt", mountPropagation: "Bidirectional" }] };

test.for([
  ["a web server", {}, {}, undefined],
  ["an ingress controller on the host's network", {}, { hostNetwork: true }, undefined],
  [
    "a database that sets a sysctl as it starts",
    {},
    { initContainers: [PRIVILEGED], volumes: host("/data") },
    undefined,
  ],
  ["a privileged pod with a claim", PRIVILEGED, { volumes: [...host("/dev"), CLAIM] }, undefined],
  ["a log shipper", {}, { volumes: host("/var/log", "/var/lib/docker/containers") }, "logs"],
  ["a log shipper on the host's network", {}, { hostNetwork: true, volumes: host("/var/log/pods/") }, "logs"],
  ["a privileged log shipper", PRIVILEGED, { volumes: host("/var/log/containers") }, "logs"],
  [
    "Datadog's agent on the host's network, whose system-probe has NET_ADMIN",
    { securityContext: { capabilities: { add: ["SYS_ADMIN", "NET_ADMIN"] } } },
    { hostNetwork: true, volumes: host("/proc", "/var/log/pods", "/var/log/containers") },
    "logs",
  ],
  ["kube-proxy, which writes to /var/log", PRIVILEGED, { hostNetwork: true, volumes: host("/var/log") }, "node"],
  [
    "a network plugin",
    { securityContext: { capabilities: { add: ["NET_ADMIN"] } } },
    { hostNetwork: true, volumes: host("/var/log/aws-routed-eni") },
    "node",
  ],
  ["a storage engine", PRIVILEGED, { volumes: host("/") }, "node"],
  ["a mount pod with a claim for its cache", SHARES_MOUNTS, { volumes: [...host("/mnt"), CLAIM] }, "node"],
] as const)("%s", ([, container, spec, agent]) => {
  expect(slimPod({ spec: { containers: [{ name: "main", ...container }], ...spec } } as never).agent).toBe(agent);
});
