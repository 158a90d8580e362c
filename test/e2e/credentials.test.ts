import { readFileSync, writeFileSync } from "node:fs";
import { createServer, request as forward } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { connect } from "node:net";
import { pipeline } from "node:stream";
import { text } from "node:stream/consumers";
import { ACCOUNT } from "../lab/aws/cloud.ts";
import { CONTROLLER_KEY_ID, type Lab } from "../lab/lab.ts";
import { Child } from "../lab/support/child.ts";
import { blueWithWeb, expect, test, until } from "./support/fixture.ts";
import { listen } from "./support/http.ts";

const NO_KEYS = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined };
const inMinutes = (minutes: number) => new Date(Date.now() + minutes * 60_000).toISOString();

const assumedRole = () => `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
  <AccessKeyId>${CONTROLLER_KEY_ID}</AccessKeyId><SecretAccessKey>not-a-secret</SecretAccessKey>
  <SessionToken>none</SessionToken><Expiration>${inMinutes(60)}</Expiration>
</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`;
const UNTRUSTED = `<ErrorResponse><Error><Code>AccessDenied</Code>
  <Message>Not authorized to perform sts:AssumeRoleWithWebIdentity</Message></Error></ErrorResponse>`;

/** The lab's AWS behind TLS, with STS at an address of its own, and a proxy. `routes` says how each service was reached. */
async function awsWithProxy(lab: Lab, token = "trusted") {
  const { folder, awsUrl, motoUrl } = lab.servers;
  const routes = new Set<string>();
  const tunnelPorts = new Set<number | undefined>();
  const [key, cert] = [`${folder}/aws.key`, `${folder}/aws.crt`];
  const selfSigned = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost".split(" ");
  await new Child("openssl", [...selfSigned, "-keyout", key, "-out", cert]).exited;
  const tls = { key: readFileSync(key), cert: readFileSync(cert) };
  const front = () =>
    createTlsServer(tls, async (request, response) => {
      const { method, headers, socket } = request;
      const body = await text(request);
      const service = /\/(\w+)\/aws4_request/.exec(headers.authorization ?? "")?.[1] ?? "web-identity";
      routes.add(`${service} ${tunnelPorts.has(socket.remotePort) ? "by proxy" : "direct"}`);
      if (service === "web-identity") {
        const isTrusted = new URLSearchParams(body).get("WebIdentityToken") === "trusted";
        return void response.writeHead(isTrusted ? 200 : 403).end(isTrusted ? assumedRole() : UNTRUSTED);
      }
      const upstream = forward(service === "sqs" ? motoUrl : awsUrl, { method, headers }, (reply) =>
        reply.pipe(response.writeHead(reply.statusCode ?? 502, reply.headers)),
      );
      upstream.on("error", () => response.destroy()).end(body);
    });
  const named = async () => (await listen(front())).replace("http://127.0.0.1", "https://localhost");
  const [aws, sts] = await Promise.all([named(), named()]);
  const proxy = createServer().on("connect", ({ url }, client) => {
    const tunnel = connect(Number(url?.split(":")[1]), "127.0.0.1", () => {
      tunnelPorts.add(tunnel.localPort);
      client.write("HTTP/1.1 200 OK\r\n\r\n");
      pipeline(client, tunnel, client, () => {});
    });
  });
  writeFileSync(`${folder}/web-identity`, token);
  const env = {
    ...NO_KEYS,
    AWS_ROLE_ARN: `arn:aws:iam::${ACCOUNT}:role/lab`,
    AWS_WEB_IDENTITY_TOKEN_FILE: `${folder}/web-identity`,
    AWS_ENDPOINT_URL: aws,
    AWS_ENDPOINT_URL_SQS: aws,
    AWS_ENDPOINT_URL_STS: sts,
    NODE_EXTRA_CA_CERTS: cert,
    HTTPS_PROXY: await listen(proxy),
  };
  return { routes, env, stsHost: new URL(sts).host, flags: ["--queue-url", aws + new URL(lab.queue.url).pathname] };
}

test.for(["by proxy", "direct"])("AWS is reached by proxy, and STS, credentials included, %s", async (way, { lab }) => {
  const { a } = await blueWithWeb(lab);
  const { routes, env, stsHost, flags } = await awsWithProxy(lab);
  const controller = await lab.startController({ flags, env: { ...env, NO_PROXY: way === "direct" ? stsHost : "" } });

  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);

  expect((await controller.untilLogged("Identity")).msg).toContain("assumed-role/lab/lab");
  const others = ["autoscaling", "elasticloadbalancing", "sqs"].map((service) => `${service} by proxy`);
  expect([...routes].filter((route) => route !== "ec2 by proxy").sort()).toEqual([
    ...others,
    `sts ${way}`,
    `web-identity ${way}`,
  ]);
});

test("a role that does not trust the service account is named as the cause", async ({ lab }) => {
  const { env, flags } = await awsWithProxy(lab, "a stranger's");

  const { code, stderr } = await (await lab.spawnController({ flags, env })).exited;

  expect([code, stderr]).toEqual([1, expect.stringMatching(/AssumeRoleWithWebIdentity; .*trust policy/)]);
});

test("Pod Identity follows its rotating token and avoids the proxy, and readiness names a denied action", async ({
  lab,
}) => {
  const { a } = await blueWithWeb(lab);
  const tokenFile = `${lab.servers.folder}/pod-identity`;
  const tokens: unknown[] = [];
  const agent = createServer(({ headers }, response) => {
    tokens.push(headers.authorization);
    // Within five minutes of their end, the SDK renews credentials on every call.
    const keys = { AccessKeyId: CONTROLLER_KEY_ID, SecretAccessKey: "not-a-secret", Token: "none" };
    response.end(JSON.stringify({ ...keys, Expiration: inMinutes(1) }));
  });
  writeFileSync(tokenFile, "first");
  const env = {
    ...NO_KEYS,
    AWS_CONTAINER_CREDENTIALS_FULL_URI: await listen(agent),
    AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE: tokenFile,
    HTTP_PROXY: await listen(createServer((_, response) => response.writeHead(502).end())),
    NO_PROXY: [lab.servers.awsUrl, lab.servers.motoUrl].map((url) => new URL(url).host).join(),
  };
  const controller = await lab.startController({ env });
  writeFileSync(tokenFile, "second");
  const allow = lab.cloud.faults.deny("CompleteLifecycleAction");

  lab.cloud.scaleIn(a.id);
  await expect
    .poll(() => controller.get("/readyz"))
    .toEqual({ status: 503, body: "access to autoscaling:CompleteLifecycleAction is denied\n" });
  allow();
  await lab.untilGone(a);

  await until(async () => (await controller.get("/readyz")).status === 200);
  expect([tokens[0], tokens.at(-1)]).toEqual(["first", "second"]);
});
