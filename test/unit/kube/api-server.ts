import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { delimiter, dirname } from "node:path";
import { onTestFinished, vi } from "vitest";
import { type KubeOptions, loadKubeTarget } from "../../../src/kube/config.ts";
import { Connection } from "../../../src/kube/connection.ts";
import type { Clock } from "../../../src/runtime/clock.ts";
import { scratchFolder } from "../../lab/support/child.ts";

export type Responder = (request: IncomingMessage, response: ServerResponse) => unknown;

export const answer = (response: ServerResponse, code = 200, headers: Record<string, string> = {}, body: object = {}) =>
  void response.writeHead(code, headers).end(JSON.stringify({ code, message: `status ${code}`, ...body }));

/** A folder for one test's kubeconfigs, certificates and plugins. It is also the home folder. */
export function workspace() {
  const { path, remove } = scratchFolder();
  vi.stubEnv("HOME", path);
  vi.stubEnv("KUBERNETES_SERVICE_HOST", undefined);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    vi.restoreAllMocks();
    remove();
  });

  function write(name: string, content: string | Buffer | object) {
    mkdirSync(dirname(`${path}/${name}`), { recursive: true });
    const isText = typeof content === "string" || Buffer.isBuffer(content);
    writeFileSync(`${path}/${name}`, isText ? content : JSON.stringify(content), { mode: 0o700 });
    return `${path}/${name}`;
  }

  function certificate(name: string, altNames = "IP:127.0.0.1") {
    const [key, cert] = [`${path}/${name}.key`, `${path}/${name}.crt`];
    const selfSigned = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=${name}`.split(" ");
    const files = ["-keyout", key, "-out", cert];
    execFileSync("openssl", [...selfSigned, "-addext", `subjectAltName=${altNames}`, ...files], { stdio: "ignore" });
    return { key: readFileSync(key, "utf8"), cert: readFileSync(cert, "utf8") };
  }

  const useKubeconfigs = (...files: (string | Buffer | object)[]) =>
    vi.stubEnv("KUBECONFIG", files.map((file, index) => write(`config-${index}`, file)).join(delimiter));

  return { path, write, certificate, useKubeconfigs };
}

export const kubeconfigOf = (cluster: object, user: object | undefined) => ({
  "current-context": "lab",
  clusters: [{ name: "lab", cluster }],
  users: user && [{ name: "me", user }],
  contexts: [{ name: "lab", context: { cluster: "lab", user: user && "me" } }],
});

/** Stands in for the API server on loopback. `respond` can be replaced at any time. */
export async function startApiServer({ host = "127.0.0.1", altNames = `IP:${host}` }: Record<string, string> = {}) {
  const files = workspace();
  const tls = { ...files.certificate("server", altNames), requestCert: true, rejectUnauthorized: false };
  const server = createServer(tls, (request, response) => {
    api.requests.push(request);
    api.respond(request, response);
  });
  await once(server.listen(0, host), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const { port } = server.address() as AddressInfo;
  const url = `https://${host.includes(":") ? `[${host}]` : host}:${port}`;

  const api = {
    ...files,
    port,
    cluster: { server: url, "certificate-authority": "server.crt" },
    requests: [] as IncomingMessage[],
    respond: ((_, response) => answer(response)) as Responder,
    tokens: () => api.requests.map(({ headers }) => headers.authorization?.replace("Bearer ", "")),
    connect(
      user: object | undefined,
      { cluster, clock, ...options }: KubeOptions & { cluster?: object; clock?: Clock } = {},
    ) {
      files.useKubeconfigs(kubeconfigOf({ ...api.cluster, ...cluster }, user));
      return new Connection(loadKubeTarget(options), () => {}, clock);
    },
  };
  return api;
}

export const GET_NODE = { action: "get nodes", path: "/api/v1/nodes/a" };
