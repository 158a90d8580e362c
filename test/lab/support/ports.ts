import { randomInt } from "node:crypto";
import { createSocket } from "node:dgram";
import { createServer } from "node:net";

/**
 * A TCP port is free until its server binds it, so another test worker could choose it too. The UDP port of the same
 * number is the claim: only one process can hold it, and it lapses when that process ends.
 */
function claimPort(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const claim = createSocket("udp4").unref();
    claim.once("error", () => claim.close(() => resolve(false)));
    claim.bind(port, "127.0.0.1", () => resolve(true));
  });
}

function canListenOn(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const probe = createServer().once("error", () => resolve(false));
    probe.listen(port, "127.0.0.1", () => probe.close(() => resolve(true)));
  });
}

/** Stays below the ephemeral range, where an outgoing connection could take the port before its server binds it. */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = randomInt(12_000, 32_000);
    if ((await claimPort(port)) && (await canListenOn(port))) return port;
  }
}
