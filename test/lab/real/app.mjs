// The workload on real nodes. It knows nothing of Kubernetes: it listens once it has warmed up, and on SIGTERM it
// refuses new connections at once and finishes the requests that it has.
import { once } from "node:events";
import { createServer } from "node:http";
import { connect, Server } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

const WARM_UP_MS = 2000;
const KUBELET_PORT = 10250;
/** Closing an idle connection races with its next request, so clients first get the chance to be told. */
const IDLE_GRACE_MS = 1000;

let isStopping = false;

const server = createServer({ keepAliveTimeout: 0 }, async (request, response) => {
  request.resume();
  await sleep(Number(new URL(request.url, "http://app").searchParams.get("ms")));
  if (isStopping) response.setHeader("connection", "close");
  response.end("ok");
});

process.on("SIGTERM", () => {
  isStopping = true;
  Server.prototype.close.call(server, () => process.exit(0));
  setTimeout(() => server.closeIdleConnections(), IDLE_GRACE_MS);
});

// It stands for an app that cannot start without an agent on its node.
if (process.env.NODE_IP) {
  const socket = connect(KUBELET_PORT, process.env.NODE_IP);
  await once(socket, "connect");
  socket.destroy();
}
await sleep(WARM_UP_MS);
server.listen(8080);
