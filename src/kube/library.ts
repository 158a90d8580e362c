/** The two rare cases left to the client library, which would double every command's time and memory to start. */
import type { RequestOptions } from "node:https";
import { createRequire } from "node:module";
import type { KubeConfig } from "@kubernetes/client-node";

/** The context that the library makes up when it finds no configuration at all. */
const MADE_UP_CONTEXT = "loaded-context";

function emptyConfig(): KubeConfig {
  const library: { KubeConfig: typeof KubeConfig } = createRequire(import.meta.url)("@kubernetes/client-node");
  return new library.KubeConfig();
}

/** For a kubeconfig's `auth-provider`, such as `oidc`. The function that is returned refreshes the token when due. */
export function authProviderToken(authProvider: object, server: string): () => Promise<string | undefined> {
  const config = emptyConfig();
  config.loadFromClusterAndUser({ name: "cluster", server, skipTLSVerify: true }, { name: "user", authProvider });
  return async () => {
    const options: RequestOptions & { headers: { Authorization?: string } } = { headers: {} };
    await config.applyToHTTPSOptions(options);
    return options.headers.Authorization?.replace(/^Bearer /, "");
  };
}

/** On Windows with no kubeconfig of its own. */
export function kubeconfigInWsl(): unknown {
  const config = emptyConfig();
  config.loadFromDefault();
  if (config.getCurrentContext() === MADE_UP_CONTEXT) return undefined;
  return JSON.parse(config.exportConfig(), (_, value) => (typeof value === "boolean" ? String(value) : value));
}
