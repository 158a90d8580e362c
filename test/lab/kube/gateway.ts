import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { Agent, createServer, request } from "node:https";
import type { AddressInfo } from "node:net";
import { pipeline } from "node:stream";
import type { ControlPlane } from "./control-plane.ts";

/** Runs before a request is passed on. It may wait, for ever if it likes, or return a status to answer with instead. */
export type Interceptor = (request: IncomingMessage) => number | undefined | Promise<number | undefined>;

/** A way into the API server for one client, on which a test can stage races and faults. */
export async function startGateway(plane: ControlPlane, intercept: Interceptor) {
  const agent = new Agent({ ca: plane.certificate, keepAlive: true });

  async function relay(incoming: IncomingMessage, outgoing: ServerResponse) {
    const code = await intercept(incoming);
    if (code) {
      outgoing.writeHead(code, { "content-type": "application/json" });
      outgoing.end(JSON.stringify({ kind: "Status", status: "Failure", code, message: "staged by the lab" }));
      return;
    }
    const { method, headers } = incoming;
    const upstream = request(plane.url + incoming.url, { method, headers, agent }, (response) => {
      if (outgoing.destroyed) return void response.destroy();
      outgoing.writeHead(response.statusCode ?? 502, response.headers).flushHeaders();
      pipeline(response, outgoing, () => {});
    });
    incoming.pipe(upstream.on("error", () => outgoing.destroy()));
  }

  const server = createServer({ cert: plane.certificate, key: plane.key }, relay).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    url: `https://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close() {
      server.close().closeAllConnections();
      agent.destroy();
    },
  };
}
