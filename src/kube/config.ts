import { existsSync } from "node:fs";
import { delimiter } from "node:path";
import { messageOf, UserError } from "../core/errors.ts";
import { KubeConfig } from "./library.ts";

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

function firstOfEachName<Entry extends { name: string }>(entries: readonly Entry[]): Entry[] {
  return entries.filter(({ name }, index) => entries.findIndex((entry) => entry.name === name) === index);
}

/** As kubectl does: absent files are skipped, and the first to set something wins. The library lets the last win. */
function loadList(config: KubeConfig, paths: readonly string[]): void {
  const parts = paths.filter(existsSync).map((path) => {
    const part = new KubeConfig();
    part.loadFromFile(path);
    return part;
  });
  if (parts.length === 0) throw new Error(`${paths.join(" or ")} does not exist`);
  config.loadFromOptions({
    clusters: firstOfEachName(parts.flatMap((part) => part.getClusters())),
    users: firstOfEachName(parts.flatMap((part) => part.getUsers())),
    contexts: firstOfEachName(parts.flatMap((part) => part.getContexts())),
    currentContext: parts.map((part) => part.getCurrentContext()).find(Boolean) ?? "",
  });
}

export function loadKubeTarget({ context, as, namespace }: KubeOptions): KubeTarget {
  const config = new KubeConfig();
  try {
    const paths = process.env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
    if (paths.length > 0) loadList(config, paths);
    else config.loadFromDefault();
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
