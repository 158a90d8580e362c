import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { pipeline } from "node:stream";
import tls, { type TLSSocket } from "node:tls";
import { expect, test, vi } from "vitest";
import { explain } from "../../../src/commands/cli/advice.ts";
import { kubeCluster } from "../../../src/kube/cluster.ts";
import { loadKubeTarget } from "../../../src/kube/config.ts";
import { Connection } from "../../../src/kube/connection.ts";
import { listen } from "../../e2e/support/http.ts";
import { VirtualClock } from "../../lab/aws/clock.ts";
import { until } from "../../lab/support/until.ts";
import { answer, GET_NODE, startApiServer } from "./api-server.ts";

const API_VERSION = "client.authentication.k8s.io/v1";
const PRINT_TOKEN = `printf '{"status":{"token":"token-%s","expirationTimestamp":"2026-01-15T10:15:00Z"}}' $run`;
const HOUR_MS = 3_600_000;

/** `script` sees the number of this run in `$run`. Its token is good for the clock's first 15 minutes. */
async function withPlugin(script: string, exec: object = {}) {
  const api = await startApiServer();
  const clock = new VirtualClock();
  const prelude = `#!/bin/sh\ncd ${api.path}; echo >> runs; run=$(($(wc -l < runs)))`;
  const command = api.write("bin/sign-in", `${prelude}\n${script}\n${PRINT_TOKEN}`);
  const shown: string[] = [];
  vi.spyOn(process.stderr, "write").mockImplementation((text) => shown.push(String(text)) > 0);
  const connection = api.connect({ exec: { apiVersion: API_VERSION, command, ...exec } }, { clock });
  const runs = () => (existsSync(`${api.path}/runs`) ? readFileSync(`${api.path}/runs`).length : 0);
  return { api, clock, connection, shown, runs };
}

test("a plugin runs once for many calls, and again when its token expires", async () => {
  const { api, clock, connection } = await withPlugin("");

  await Promise.all([connection.call(GET_NODE), connection.call(GET_NODE)]);
  clock.advance(14 * 60_000);
  await connection.call(GET_NODE);
  clock.advance(60_000);
  await connection.call(GET_NODE);

  expect(api.tokens()).toEqual(["token-1", "token-1", "token-1", "token-2"]);
});

test("a plugin's prompt is shown while it waits, and the time that signing in takes is not the call's", async () => {
  const waiting = "echo 'Open the link' >&2; until [ -e signed-in ] || [ ! -e runs ]; do sleep 0.05; done";
  const { api, clock, connection, shown } = await withPlugin(waiting);

  const call = connection.call(GET_NODE);
  await until(() => shown.includes("Open the link\n"));
  clock.advance(90_000);
  api.write("signed-in", "");

  expect(await call).toMatchObject({ ok: true });
});

test("a plugin that hangs is stopped and named, and meanwhile the election gets its answer in time", async () => {
  const { api, clock, connection } = await withPlugin("echo $$ > pid; exec sleep 60");
  const call = connection.call(GET_NODE).catch(explain);
  const lease = kubeCluster(connection).readLease().catch(explain);
  const pid = await until(() => Number(readFileSync(`${api.path}/pid`, "utf8")));

  clock.advance(4000);
  expect(await lease).toMatch(/credentials were not ready in time/);
  clock.advance(120_000);

  expect(await call).toMatch(/sign-in did not finish within 2m/);
  await until(() => expect(() => process.kill(pid, 0)).toThrow("ESRCH") ?? true);
});

test("a plugin that fails once costs nothing", async () => {
  const { api, connection } = await withPlugin("[ $run = 1 ] && exit 1");

  await connection.call(GET_NODE);

  expect(api.tokens()).toEqual(["token-2"]);
});

test("a plugin that has never worked ends a command, and one that stops working is an outage to ride out", async () => {
  const { clock, connection } = await withPlugin("case $run in 3|6) ;; *) echo 'SSO has expired' >&2; exit 7;; esac");
  const next = () => {
    clock.advance(HOUR_MS);
    return connection.call(GET_NODE).catch(({ failure, message }) => `${failure.kind}: ${message}`);
  };

  expect(await next()).toMatch(/^denied: .*sign-in exited with code 7: SSO has expired$/);
  expect(await next()).toMatchObject({ ok: true });
  expect(await next()).toMatch(/^unavailable: .*SSO has expired$/);
  expect(await next()).toMatchObject({ ok: true });
});

test("after a 401 the calls share one new token, and a second 401 is final", async () => {
  const { api, connection, runs } = await withPlugin("");
  api.respond = ({ headers }, response) => answer(response, headers.authorization === "Bearer token-1" ? 401 : 200);

  await Promise.all([connection.call(GET_NODE), connection.call(GET_NODE), connection.call(GET_NODE)]);
  expect(runs()).toBe(2);

  api.respond = (_, response) => answer(response, 401);
  await expect(connection.call(GET_NODE)).rejects.toMatchObject({ failure: { kind: "denied", code: "401" } });
  expect(runs()).toBe(3);
});

test("a plugin is found beside its kubeconfig, and is told what kubectl would tell it", async () => {
  const exec = {
    command: "./bin/sign-in",
    args: ["a b"],
    env: [{ name: "ROLE", value: "x" }],
    provideClusterInfo: true,
  };
  const { api, connection } = await withPlugin(`echo "[\\"$1 $ROLE\\", $KUBERNETES_EXEC_INFO]" > told`, exec);

  await connection.call(GET_NODE);

  const authority = readFileSync(`${api.path}/server.crt`, "base64");
  const cluster = { server: api.cluster.server, "certificate-authority-data": authority };
  expect(JSON.parse(readFileSync(`${api.path}/told`, "utf8"))).toEqual([
    "a b x",
    { apiVersion: API_VERSION, kind: "ExecCredential", spec: { interactive: false, cluster } },
  ]);
});

test.for([
  ["", { command: "absent-plugin", installHint: "brew install it" }, /absent-plugin is not installed.*brew install it/],
  ["echo hush; exit", {}, /sign-in did not print an ExecCredential/],
  [`echo '{"status":{}}'; exit`, {}, /sign-in did not print an ExecCredential/],
] as const)("a broken plugin is named, and its output is not quoted: %#", async ([script, exec, complaint]) => {
  const line = await (await withPlugin(script, exec)).connection.call(GET_NODE).catch(explain);

  expect(line).toMatch(complaint);
  expect(line).not.toContain("hush");
});

test("a plugin's new client certificate is used at once, although connections are kept", async () => {
  const { api, clock, connection } = await withPlugin("cat credential-$run; exit");
  const users: unknown[] = [];
  api.respond = ({ socket }, response) => {
    users.push((socket as TLSSocket).getPeerCertificate().subject.CN);
    answer(response);
  };
  for (const run of [1, 2]) {
    const { cert, key } = api.certificate(`user-${run}`);
    const expirationTimestamp = new Date(clock.now() + HOUR_MS).toISOString();
    api.write(`credential-${run}`, {
      status: { clientCertificateData: cert, clientKeyData: key, expirationTimestamp },
    });
    await connection.call(GET_NODE);
    clock.advance(HOUR_MS);
  }

  expect(users).toEqual(["user-1", "user-2"]);
});

test("a token file is read again after a 401, without its newline", async () => {
  const api = await startApiServer();
  api.write("token", "old\n");
  api.respond = ({ headers }, response) => {
    api.write("token", "new\n");
    answer(response, headers.authorization === "Bearer new" ? 200 : 401);
  };

  await api.connect({ tokenFile: "token" }).call(GET_NODE);

  expect(api.tokens()).toEqual(["old", "new"]);
});

test.for([
  [undefined, {}],
  [{ username: "me", password: "pw" }, { authorization: "Basic bWU6cHc=" }],
  [{ "auth-provider": { name: "gcp", config: { "access-token": "g" } } }, { authorization: "Bearer g" }],
  [{ token: "t", exec: { command: "absent-plugin" } }, { authorization: "Bearer t" }],
  [
    { token: "t", as: "ops", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": { "acme.io/why": ["drain"] } },
    {
      ...{ authorization: "Bearer t", "impersonate-user": "ops", "impersonate-uid": "7", "impersonate-group": "a, b" },
      "impersonate-extra-acme.io%2fwhy": "drain",
    },
  ],
] as const)("the user %j sends what kubectl sends", async ([user, expected]) => {
  const api = await startApiServer();

  await api.connect(user).call(GET_NODE);

  const sent = Object.entries(api.requests[0].headers).filter(([name]) => /^(authorization|impersonate)/.test(name));
  expect(Object.fromEntries(sent)).toEqual(expected);
});

test.for([
  [false, undefined],
  [true, "Bearer t"],
])("plain HTTP, as to kubectl proxy, with insecure-skip-tls-verify %s carries %s", async ([isInsecure, expected]) => {
  const server = await listen(createServer(({ headers }, response) => answer(response, 200, {}, headers)));
  const cluster = { server, "insecure-skip-tls-verify": isInsecure };

  const seen = await (await startApiServer())
    .connect({ token: "t" }, { cluster })
    .get<Record<string, string>>(GET_NODE);

  expect(seen?.authorization).toBe(expected);
});

test("a kubeconfig's proxy-url is used, with the cluster's certificate authority", async () => {
  const api = await startApiServer();
  const proxy = createServer().on("connect", (_, client) => {
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    pipeline(client, connect(api.port, "127.0.0.1"), client, () => {});
  });
  const tunnelled = once(proxy, "connect");

  await api.connect({ token: "t" }, { cluster: { "proxy-url": await listen(proxy) } }).call(GET_NODE);

  expect((await tunnelled)[0].url).toBe(`127.0.0.1:${api.port}`);
});

test("a proxy that never answers costs a call no more than its timeout", async () => {
  const clock = new VirtualClock();
  const proxy = createServer();
  const cluster = { "proxy-url": await listen(proxy) };
  const call = (await startApiServer()).connect({ token: "t" }, { cluster, clock }).call(GET_NODE);
  const [, client] = await once(proxy, "connect");

  clock.advance(20_000);

  await expect(call).rejects.toThrow("did not answer in time");
  client.destroy();
});

/** Node 22.23, 24.17 and 24.18 take an IPv6 address for an empty host name. */
function actAsNodeWithoutIpv6Certificates() {
  const check = tls.checkServerIdentity;
  vi.spyOn(tls, "checkServerIdentity").mockImplementation((host, cert) => check(host.includes(":") ? "" : host, cert));
}

test.for([
  ["IP:::1", true],
  ["DNS:kubernetes.default.svc", true],
  ["IP:::2,DNS:elsewhere", false],
] as const)("in an IPv6 cluster, a certificate for %s is trusted: %s", async ([altNames, isTrusted]) => {
  const api = await startApiServer({ host: "::1", altNames });
  actAsNodeWithoutIpv6Certificates();
  api.write("account/token", "t");
  api.write("account/namespace", "drains\n");
  api.write("account/ca.crt", readFileSync(`${api.path}/server.crt`));
  vi.stubEnv("KUBECONFIG", undefined);
  vi.stubEnv("KUBERNETES_SERVICE_HOST", "::1");
  vi.stubEnv("KUBERNETES_SERVICE_PORT", String(api.port));
  const connection = new Connection(loadKubeTarget({}, `${api.path}/account`), () => {});

  const outcome = await connection.call(GET_NODE).catch(({ failure }) => failure.code);

  expect(outcome).toEqual(isTrusted ? expect.objectContaining({ ok: true }) : "ERR_TLS_CERT_ALTNAME_INVALID");
  expect([connection.namespace, api.tokens()]).toEqual(["drains", isTrusted ? ["t"] : []]);
});

test.for([
  ["IP:::1", {}, true],
  ["DNS:kubernetes.default.svc", {}, false],
  ["DNS:api.internal", { "tls-server-name": "api.internal" }, true],
  ["IP:::1", { "tls-server-name": "api.internal" }, false],
  ["IP:::1", { "certificate-authority": undefined }, false],
] as const)(
  "from a kubeconfig, a certificate for %s with %j is trusted: %s",
  async ([altNames, cluster, isTrusted]) => {
    const api = await startApiServer({ host: "::1", altNames });
    actAsNodeWithoutIpv6Certificates();

    const outcome = await api
      .connect({ token: "t" }, { cluster })
      .call(GET_NODE)
      .catch(({ failure }) => failure.kind);

    expect(outcome).toEqual(isTrusted ? expect.objectContaining({ ok: true }) : "denied");
  },
);
