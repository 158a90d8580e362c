import { readFileSync } from "node:fs";
import { messageOf } from "../core/model/errors.ts";
import { SECOND_MS } from "../core/model/time.ts";
import type { Clock } from "../runtime/clock.ts";
import type { KubeTarget } from "./config.ts";
import { PluginError, runPlugin } from "./exec-plugin.ts";
import type { ClusterEntry, UserEntry } from "./kubeconfig.ts";
import { authProviderToken } from "./library.ts";

export interface Credential {
  headers: Readonly<Record<string, string | string[] | undefined>>;
  /** In PEM. */
  tls: { ca: string | undefined; cert: string | undefined; key: string | undefined };
}

export class CredentialsError extends Error {
  /** A plugin that has worked before may work again, say once its user has signed in on another terminal. */
  readonly mayPass: boolean;

  constructor(cause: unknown, mayPass: boolean) {
    super(`the kubeconfig's credentials: ${messageOf(cause)}`);
    this.mayPass = mayPass;
  }
}

/** Files are read again this often, since tokens and certificates rotate. A plugin's failure is kept as long. */
const KEEP_FOR_MS = 5 * SECOND_MS;
const EXEC_EXTENSION = "client.authentication.k8s.io/exec";

function pemOf(path: string | undefined, base64: string | undefined): string | undefined {
  return path ? readFileSync(path, "utf8") : base64 && Buffer.from(base64, "base64").toString();
}

function impersonationOf(user: UserEntry): Credential["headers"] {
  if (user.as === undefined) return {};
  const extras = Object.entries(user["as-user-extra"] ?? {});
  return {
    "Impersonate-User": user.as,
    "Impersonate-Uid": user["as-uid"],
    "Impersonate-Group": user["as-groups"],
    ...Object.fromEntries(extras.map(([key, values]) => [`Impersonate-Extra-${encodeURIComponent(key)}`, values])),
  };
}

function clusterInfoOf(cluster: ClusterEntry, ca: string | undefined): object {
  return {
    server: cluster.server,
    "tls-server-name": cluster["tls-server-name"],
    "insecure-skip-tls-verify": cluster["insecure-skip-tls-verify"] || undefined,
    "certificate-authority-data": ca && Buffer.from(ca).toString("base64"),
    "proxy-url": cluster["proxy-url"],
    config: cluster.extensions.find(({ name }) => name === EXEC_EXTENSION)?.extension,
  };
}

interface Kept {
  loading: Promise<Credential>;
  credential?: Credential;
  untilMs: number;
}

/** The kubeconfig's credentials, shared by all calls, so that a plugin that prompts does so once. */
export class Credentials {
  readonly #target: KubeTarget;
  readonly #clock: Clock;
  #kept: Kept | undefined;
  #providerToken: (() => Promise<string | undefined>) | undefined;
  #hasWorked = false;

  constructor(target: KubeTarget, clock: Clock) {
    this.#target = target;
    this.#clock = clock;
  }

  current(): Promise<Credential> {
    if (this.#kept !== undefined && this.#clock.now() < this.#kept.untilMs) return this.#kept.loading;
    const kept: Kept = {
      untilMs: Infinity,
      loading: this.#load().then(
        ({ expiresAtMs, ...credential }) => {
          // By a clock that runs fast, every token has already expired.
          kept.untilMs = Math.max(expiresAtMs, this.#clock.now() + KEEP_FOR_MS);
          kept.credential = credential;
          this.#hasWorked = true;
          return credential;
        },
        (error: unknown) => {
          kept.untilMs = this.#clock.now() + KEEP_FOR_MS;
          throw new CredentialsError(error, this.#hasWorked && error instanceof PluginError);
        },
      ),
    };
    this.#kept = kept;
    return kept.loading;
  }

  /** After a 401. Does nothing if another call has already had this one replaced. */
  discard(credential: Credential): void {
    if (this.#kept?.credential === credential) this.#kept = undefined;
  }

  async #load(): Promise<Credential & { expiresAtMs: number }> {
    const { server, cluster, user } = this.#target;
    const tls: Credential["tls"] = { ca: undefined, cert: undefined, key: undefined };
    const headers = impersonationOf(user);
    // kubectl sends no secret in the clear. Here the kubeconfig can insist.
    if (server.startsWith("http:") && !cluster["insecure-skip-tls-verify"])
      return { headers, tls, expiresAtMs: Infinity };

    const ca = pemOf(cluster["certificate-authority"], cluster["certificate-authority-data"]);
    const { exec } = user;
    const issued = exec && !user.token ? await runPlugin(exec, clusterInfoOf(cluster, ca), this.#clock) : undefined;
    const token = (issued?.token || (await this.#token()))?.trim();
    const basic = user.username && `Basic ${Buffer.from(`${user.username}:${user.password ?? ""}`).toString("base64")}`;
    return {
      headers: { ...headers, Authorization: token ? `Bearer ${token}` : basic },
      tls: {
        ca,
        cert: issued?.clientCertificateData || pemOf(user["client-certificate"], user["client-certificate-data"]),
        key: issued?.clientKeyData || pemOf(user["client-key"], user["client-key-data"]),
      },
      expiresAtMs: issued ? Date.parse(issued.expirationTimestamp ?? "") || Infinity : 0,
    };
  }

  async #token(): Promise<string | undefined> {
    const { token, tokenFile, "auth-provider": provider } = this.#target.user;
    if (token !== undefined) return token;
    if (tokenFile !== undefined) return readFileSync(tokenFile, "utf8");
    if (provider) this.#providerToken ??= authProviderToken(provider, this.#target.server);
    return this.#providerToken?.();
  }
}
