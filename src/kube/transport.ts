import { X509Certificate } from "node:crypto";
import http, { type IncomingMessage } from "node:http";
import https, { type RequestOptions } from "node:https";
import { isIP } from "node:net";
import tls, { type ConnectionOptions, type PeerCertificate } from "node:tls";
import { isDeepStrictEqual } from "node:util";
import { ProxyAgent } from "proxy-agent";
import { SECOND_MS } from "../core/model/time.ts";
import type { KubeTarget } from "./config.ts";
import type { Credential } from "./credentials.ts";

export interface Request {
  url: URL;
  method: string;
  headers: Credential["headers"];
  payload: string | undefined;
  signal: AbortSignal;
}

const IN_CLUSTER_NAME = "kubernetes.default.svc";
const KEEP_ALIVE = { keepAlive: true, timeout: 50 * SECOND_MS };

/** Node 22.23, 24.17 and 24.18 match no IPv6 address against a certificate, so addresses are matched here. */
function identityCheckOf({ server, cluster, inCluster }: KubeTarget): typeof tls.checkServerIdentity {
  const host = cluster["tls-server-name"] ?? new URL(server).hostname.replace(/^\[|\]$/g, "");
  return (_: string, certificate: PeerCertificate): Error | undefined => {
    if (isIP(host) && new X509Certificate(certificate.raw).checkIP(host)) return undefined;
    return tls.checkServerIdentity(isIP(host) && inCluster ? IN_CLUSTER_NAME : host, certificate);
  };
}

function routeOf(target: KubeTarget, { ca, cert, key }: Credential["tls"]): RequestOptions {
  const {
    "proxy-url": proxyUrl,
    "tls-server-name": servername,
    "insecure-skip-tls-verify": isInsecure,
  } = target.cluster;
  const secure: ConnectionOptions = {
    // Made once here, and not again for every connection.
    secureContext: tls.createSecureContext({ ca, cert, key }),
    checkServerIdentity: identityCheckOf(target),
    ...(servername !== undefined && !isIP(servername) && { servername }),
    ...(isInsecure && { rejectUnauthorized: false }),
  };
  // A proxy agent's own TLS options would be for the proxy, and not for the server behind it.
  if (proxyUrl !== undefined)
    return { ...secure, agent: new ProxyAgent({ keepAlive: true, getProxyForUrl: () => proxyUrl }) };
  const isPlain = target.server.startsWith("http:");
  return { agent: isPlain ? new http.Agent(KEEP_ALIVE) : new https.Agent({ ...KEEP_ALIVE, ...secure }) };
}

/** Connections to the API server, kept open for as long as the certificates stay the same. */
export class Transport {
  readonly #target: KubeTarget;
  #route: { certificates: Credential["tls"]; options: RequestOptions } | undefined;

  constructor(target: KubeTarget) {
    this.#target = target;
  }

  send({ url, method, headers, payload, signal }: Request, credential: Credential): Promise<IncomingMessage> {
    if (this.#route === undefined || !isDeepStrictEqual(this.#route.certificates, credential.tls))
      this.#route = { certificates: credential.tls, options: routeOf(this.#target, credential.tls) };
    const present = Object.entries({ ...credential.headers, ...headers }).filter(([, value]) => value?.length);
    const options = { ...this.#route.options, method, headers: Object.fromEntries(present), signal };
    return new Promise((resolve, reject) => {
      // Node tells of an abort only once the request has a socket, which a silent proxy never gives it.
      signal.addEventListener("abort", () => reject(signal.reason), { once: true });
      (url.protocol === "http:" ? http : https).request(url, options, resolve).on("error", reject).end(payload);
    });
  }
}
