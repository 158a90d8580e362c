import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { messageOf, UserError } from "../core/errors.ts";

export interface KubeOptions {
  context?: string | undefined;
  as?: string | undefined;
  namespace?: string | undefined;
}

export interface KubeTarget {
  config: KubeConfig;
  server: string;
  namespace: string;
  impersonate: string | undefined;
  inCluster: boolean;
}

/** The context that the client library makes up when it finds no configuration at all. */
const MADE_UP_CONTEXT = "loaded-context";
const IN_CLUSTER_CONTEXT = "inClusterContext";

export function loadKubeTarget({ context, as, namespace }: KubeOptions): KubeTarget {
  const config = new KubeConfig();
  try {
    config.loadFromDefault();
  } catch (error) {
    // A YAML error goes on to quote the file, which holds credentials.
    const [cause] = messageOf(error).split("\n");
    throw new UserError(`cannot read the kubeconfig (${cause}); check KUBECONFIG`);
  }
  if (config.getCurrentContext() === MADE_UP_CONTEXT) {
    throw new UserError("found no kubeconfig and no service account; set KUBECONFIG, or run in a cluster");
  }
  if (context !== undefined) config.setCurrentContext(context);
  const server = config.getCurrentCluster()?.server;
  if (server === undefined) {
    const names = config.getContexts().map(({ name }) => name);
    const wanted = config.getCurrentContext() ? `context "${config.getCurrentContext()}"` : "current context";
    throw new UserError(
      `the kubeconfig has no usable ${wanted}; choose one with --context (${names.join(", ") || "it has none"})`,
    );
  }
  if (!URL.canParse(server))
    throw new UserError(`the kubeconfig's server "${server}" is not a URL; mend the kubeconfig`);
  return {
    config,
    server: server.replace(/\/+$/, ""),
    namespace: namespace ?? config.getContextObject(config.getCurrentContext())?.namespace ?? "default",
    impersonate: as,
    inCluster: config.getCurrentContext() === IN_CLUSTER_CONTEXT,
  };
}
