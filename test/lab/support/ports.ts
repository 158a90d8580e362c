import { randomInt } from "node:crypto";
import { createServer } from "node:net";

const taken = new Set<number>();

/** Stays below the ephemeral range, where an outgoing connection could take the port before its server binds it. */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = randomInt(12_000, 32_000);
    if (taken.has(port)) continue;
    taken.add(port);
    const isFree = await new Promise((resolve) => {
      const probe = createServer().once("error", () => resolve(false));
      probe.listen(port, "127.0.0.1", () => probe.close(() => resolve(true)));
    });
    if (isFree) return port;
  }
}
