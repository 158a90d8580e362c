import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import type { Cloud } from "./cloud.ts";
import { AwsError, LostReply, validate } from "./errors.ts";
import { decodeInput, encodeError, encodeOutput, SERVICE_BY_VERSION } from "./wire.ts";

/** Serves every simulated service on one free port. Signatures are not checked. */
export async function startAwsServer(cloud: Cloud, host = "127.0.0.1") {
  const server = createServer((request, response) => answer(cloud, request, response).catch(() => response.destroy()));
  // Closing an idle connection just as a client reuses it would be a fault that no test asked for.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, host), "listening");
  return {
    url: `http://${host}:${(server.address() as AddressInfo).port}`,
    async close() {
      server.close();
      server.closeAllConnections();
      await once(server, "close");
    },
  };
}

async function answer(cloud: Cloud, request: IncomingMessage, response: ServerResponse) {
  const form = new URLSearchParams(await text(request));
  const service = SERVICE_BY_VERSION[form.get("Version") ?? ""];
  const action = form.get("Action") ?? "";
  const accessKeyId = request.headers.authorization?.match(/Credential=([^/]+)/)?.[1];
  const requestId = randomUUID();
  const reply = (status: number, body: string) =>
    response.writeHead(status, { "content-type": "text/xml", "x-amzn-requestid": requestId }).end(body);
  try {
    validate(service, `The simulator has no service of version ${form.get("Version")}`, "InvalidAction");
    const output = await cloud.call(service, action, decodeInput(service, form), { accessKeyId });
    reply(200, encodeOutput(service, action, output, requestId));
  } catch (error) {
    if (error instanceof LostReply) return void response.destroy();
    const failure = error instanceof AwsError ? error : new AwsError("InternalFailure", `${(error as Error).stack}`);
    reply(failure.status, encodeError(service, failure, requestId));
  }
}
