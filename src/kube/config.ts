import { existsSync, readFileSync } from "node:fs";
import { isIPv6 } from "node:net";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { UserError } from "../core/model/errors.ts";
import {
  type ClusterEntry,
  contextNames,
  type KubeconfigFile,
  kubeconfigOf,
  readKubeconfigs,
  resolveContext,
  type UserEntry,
} from "./kubeconfig.ts";
import { kubeconfigInWsl } from "./library.ts";

export interface KubeOptions {
  context?: string | undefined;
  as?: string | undefined;
  namespace?: string | undefined;
}

export interface KubeTarget {
  contextName: string;
  cluster: ClusterEntry;
  user: UserEntry;
  server: string;
  namespace: string;
  inCluster: boolean;
}

const SERVICE_ACCOUNT_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount";
const IN_CLUSTER = "inClusterContext";
const PLAIN_HTTP_PORTS = ["80", "8080", "8001"];

function findKubeconfigs(): KubeconfigFile[] {
  const listed = process.env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  if (listed.length > 0) return readKubeconfigs(listed);
  const usual = join(process.env.HOME || homedir(), ".kube", "config");
  if (existsSync(usual)) return readKubeconfigs([usual]);
  const inWsl = process.platform === "win32" ? kubeconfigInWsl() : undefined;
  return inWsl === undefined ? [] : [kubeconfigOf(inWsl, "WSL's kubeconfig")];
}

function serviceAccountIn(folder: string): KubeconfigFile | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = "443" } = process.env;
  if (!host || !existsSync(join(folder, "token"))) return undefined;
  const server = `${PLAIN_HTTP_PORTS.includes(port) ? "http" : "https"}://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const namespaceFile = join(folder, "namespace");
  const namespace = existsSync(namespaceFile) ? readFileSync(namespaceFile, "utf8").trim() : undefined;
  const name = IN_CLUSTER;
  const content = {
    "current-context": name,
    clusters: [{ name, cluster: { server, "certificate-authority": "ca.crt" } }],
    users: [{ name, user: { tokenFile: "token" } }],
    contexts: [{ name, context: { cluster: name, user: name, namespace } }],
  };
  return kubeconfigOf(content, join(folder, "token"));
}

function chooseFiles(serviceAccountFolder: string): KubeconfigFile[] {
  const files = findKubeconfigs();
  if (contextNames(files).length > 0) return files;
  const account = serviceAccountIn(serviceAccountFolder);
  if (account !== undefined) return [account];
  const found = files.length > 0 ? `no context in ${files.map(({ path }) => path).join(" or ")}` : "no kubeconfig";
  throw new UserError(`found ${found} and no service account; set KUBECONFIG to a kubeconfig, or run in a cluster`);
}

/** With no scheme, kubectl uses TLS if the kubeconfig has any setting for it. */
function serverOf(cluster: ClusterEntry, user: UserEntry): string {
  const usesTls = [
    ...[cluster["certificate-authority"], cluster["certificate-authority-data"], cluster["insecure-skip-tls-verify"]],
    ...[user["client-certificate"], user["client-certificate-data"]],
  ].some(Boolean);
  const { server } = cluster;
  const url = URL.parse(server.includes("://") ? server : `${usesTls ? "https" : "http"}://${server}`);
  if (url === null || !["http:", "https:"].includes(url.protocol))
    throw new UserError(
      `the kubeconfig's server "${server}" is not a URL that starts with https://; fix the kubeconfig`,
    );
  return url.href.replace(/\/+$/, "");
}

export function loadKubeTarget(options: KubeOptions, serviceAccountFolder = SERVICE_ACCOUNT_FOLDER): KubeTarget {
  const files = chooseFiles(serviceAccountFolder);
  const contextName = options.context ?? files.map((file) => file["current-context"]).find(Boolean);
  const context = contextName === undefined ? undefined : resolveContext(files, contextName);
  if (contextName === undefined || context === undefined) {
    const wanted = contextName === undefined ? "current context" : `context "${contextName}"`;
    throw new UserError(
      `the kubeconfig has no ${wanted}; choose one with --context (${contextNames(files).join(", ")})`,
    );
  }
  const { cluster, user } = context;
  return {
    contextName,
    cluster,
    user: { ...user, as: options.as ?? user.as },
    server: serverOf(cluster, user),
    namespace: options.namespace ?? context.namespace ?? "default",
    inCluster: contextName === IN_CLUSTER,
  };
}
