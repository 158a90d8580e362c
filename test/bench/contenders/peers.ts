import { once } from "node:events";
import { mkdtempSync, writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { fileURLToPath } from "node:url";
import { REGION } from "../../lab/aws/cloud.ts";
import { hasStatus } from "../../lab/kube/api.ts";
import { CONTROLLER_KEY_ID, type Lab } from "../../lab/lab.ts";
import { Child, type Env } from "../../lab/support/child.ts";
import type { Contender } from "./contender.ts";

type Launch = (setting: { lab: Lab; frontUrl: string; queueUrl: string; token: string; env: Env }) => Child;

export const NTH_TAG = "aws-node-termination-handler/managed";

const CONSUMER = fileURLToPath(new URL("kubectl-consumer.ts", import.meta.url));

// NTH reads its credentials from a fixed path. In a private mount namespace, that path exists for it alone.
const AS_IF_IN_A_POD = `
  account=/var/run/secrets/kubernetes.io/serviceaccount
  cd "$0" && mount -n -t tmpfs tmpfs /var/run && mkdir -p $account && cp ./* $account && exec "$@"`;

/** One address for SQS and the simulator, since NTH takes only one. It also plays a metadata service with no data. */
async function startFront({ servers }: Lab, onSqsCall: (action: string) => void) {
  const server = createServer((incoming, outgoing) => {
    const { method, headers, url = "" } = incoming;
    if (url.startsWith("/latest/")) return void outgoing.writeHead(404).end();
    const sqsAction = String(headers["x-amz-target"]).match(/^AmazonSQS\.(\w+)/)?.[1];
    if (sqsAction) onSqsCall(sqsAction);
    const upstream = request((sqsAction ? servers.motoUrl : servers.awsUrl) + url, { method, headers }, (response) => {
      if (outgoing.destroyed) return void response.destroy();
      pipeline(response, outgoing.writeHead(response.statusCode ?? 502, response.headers), () => {});
    });
    incoming.pipe(upstream.on("error", () => outgoing.destroy()));
  });
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url, close: () => server.close().closeAllConnections() };
}

/** A service account, so that the API server queues its calls as it does lastcall's. It may do anything. */
async function peerToken({ cluster }: Lab) {
  const apiGroup = "rbac.authorization.k8s.io";
  const metadata = { name: "peer" };
  const account = { apiVersion: "v1", kind: "ServiceAccount", metadata };
  const binding = {
    apiVersion: `${apiGroup}/v1`,
    kind: "ClusterRoleBinding",
    metadata,
    roleRef: { apiGroup, kind: "ClusterRole", name: "cluster-admin" },
    subjects: [{ kind: "ServiceAccount", name: "peer", namespace: "default" }],
  };
  for (const object of [account, binding]) {
    await cluster.api.create(object).catch((error) => hasStatus(error, 409) || Promise.reject(error));
  }
  return cluster.tokenFor("default", "peer");
}

/** A peer counts as ready once it polls the queue. */
function peer(launch: Launch): Contender {
  return async (lab, { onSqsCall }) => {
    const token = await peerToken(lab);
    let isPolling = false;
    const front = await startFront(lab, (action) => {
      isPolling ||= action === "ReceiveMessage";
      onSqsCall(action);
    });
    const env = {
      HOME: lab.servers.folder,
      AWS_ACCESS_KEY_ID: CONTROLLER_KEY_ID,
      AWS_SECRET_ACCESS_KEY: "not-a-secret",
      AWS_REGION: REGION,
      AWS_EC2_METADATA_DISABLED: "true",
      AWS_EC2_METADATA_SERVICE_ENDPOINT: front.url,
    };
    const startedAtMs = performance.now();
    const child = launch({
      lab,
      env,
      token,
      frontUrl: front.url,
      queueUrl: front.url + new URL(lab.queue.url).pathname,
    });
    const stop = () => child.kill().finally(front.close);
    await child.until(() => isPolling).catch((error) => stop().then(() => Promise.reject(error)));
    return {
      child,
      kubeUser: "system:serviceaccount:default:peer",
      readySeconds: (performance.now() - startedAtMs) / 1000,
      stop,
    };
  };
}

export function kubectl(workers: number): Contender {
  return peer(({ lab, frontUrl, queueUrl, token, env }) => {
    const KUBECONFIG = lab.plane.writeKubeconfig("kubectl-consumer", token);
    const args = [CONSUMER, queueUrl, String(workers)];
    return new Child(process.execPath, args, { ...env, KUBECONFIG, AWS_ENDPOINT_URL: frontUrl });
  });
}

export function nth(binary: string, flags: string[] = []): Contender {
  return peer(({ lab, frontUrl, queueUrl, token, env }) => {
    const account = mkdtempSync(join(lab.servers.folder, "nth-"));
    writeFileSync(join(account, "token"), token);
    writeFileSync(join(account, "ca.crt"), lab.plane.certificate);
    const { hostname, port } = new URL(lab.plane.url);
    const command = [
      binary,
      "--enable-sqs-termination-draining",
      "--node-name=elsewhere",
      `--queue-url=${queueUrl}`,
      `--aws-endpoint=${frontUrl}`,
      `--metadata-url=${frontUrl}`,
      `--kubernetes-service-host=${hostname}`,
      `--kubernetes-service-port=${port}`,
      ...flags,
    ];
    return new Child("unshare", ["--map-root-user", "--mount", "sh", "-c", AS_IF_IN_A_POD, account, ...command], env);
  });
}
