import { once } from "node:events";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { pipeline } from "node:stream";

/** A way into SQS for one client. A call that `swallows` picks by its action is accepted and never answered. */
export async function startQueueGateway(queueUrl: string, swallows: (action: string) => boolean) {
  const { origin, pathname } = new URL(queueUrl);
  const server = createServer((incoming, outgoing) => {
    const { method, headers } = incoming;
    if (swallows(String(headers["x-amz-target"]).replace("AmazonSQS.", ""))) return;
    const upstream = request(origin + incoming.url, { method, headers }, (response) => {
      if (outgoing.destroyed) return void response.destroy();
      pipeline(response, outgoing.writeHead(response.statusCode ?? 502, response.headers), () => {});
    });
    incoming.pipe(upstream.on("error", () => outgoing.destroy()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url, queueUrl: url + pathname, close: () => server.close().closeAllConnections() };
}
