import { once } from "node:events";
import { createServer, type Server } from "node:http";
import { messageOf, UserError } from "../../core/model/errors.ts";

export interface ListenAddress {
  host: string | undefined;
  port: number;
}

export interface Probes {
  /** Each returns what is wrong, so that none is well. */
  health(): string[];
  readiness(): string[];
  metrics(): Promise<string>;
}

async function answer(path: string | undefined, probes: Probes): Promise<[status: number, body: string]> {
  if (path === "/metrics") return [200, await probes.metrics()];
  if (path !== "/healthz" && path !== "/readyz") return [404, "try /healthz, /readyz or /metrics\n"];
  const faults = path === "/healthz" ? probes.health() : probes.readiness();
  return faults.length > 0 ? [503, `${faults.join("\n")}\n`] : [200, "ok\n"];
}

export async function serveProbes({ host, port }: ListenAddress, probes: Probes): Promise<Server> {
  const server = createServer(async (request, response) => {
    const [status, body] = await answer(request.url?.split("?")[0], probes);
    response.writeHead(status, { "Content-Type": "text/plain; version=0.0.4; charset=utf-8" }).end(body);
  });
  await once(server.listen(port, host), "listening").catch((error: unknown) => {
    throw new UserError(`cannot listen on ${host ?? ""}:${port} (${messageOf(error)}); choose another with --listen`);
  });
  return server;
}
