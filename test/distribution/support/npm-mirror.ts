import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { PROJECT_ROOT } from "../../lab/controller.ts";

type Locked = { name?: string; version: string; integrity: string; dev?: boolean; optional?: boolean };

/** By path, as in `node_modules/zod`. The project's own entry is left out. */
export const LOCKED_PACKAGES = Object.entries<Locked>(
  JSON.parse(readFileSync(`${PROJECT_ROOT}package-lock.json`, "utf8")).packages,
).filter(([path]) => path !== "");

function manifests(name: string, url: string) {
  const versions = LOCKED_PACKAGES.filter(
    ([path, locked]) => (locked.name ?? path.split("node_modules/").at(-1)) === name,
  ).map(([, { integrity, dev, optional, ...manifest }]) => {
    const digest = Buffer.from(integrity.replace("sha512-", ""), "base64").toString("hex");
    return [manifest.version, { ...manifest, name, dist: { integrity, tarball: `${url}/-/${digest}.tgz` } }];
  });
  return { name, "dist-tags": {}, versions: Object.fromEntries(versions) };
}

/** A registry on loopback with just the locked packages, from the cache that installing the project filled. */
export async function startNpmMirror() {
  const cache = execFileSync("npm", ["config", "get", "cache"], { encoding: "utf8", stdio: "pipe" }).trim();
  const server = createServer(async (request, response) => {
    const path = decodeURIComponent(request.url ?? "").slice(1);
    const [, ...digest] = /^-\/(\w\w)(\w\w)(\w+)\.tgz$/.exec(path) ?? [];
    if (digest.length === 0) return response.end(JSON.stringify(manifests(path, url)));
    try {
      return response.end(await readFile(join(cache, "_cacache/content-v2/sha512", ...digest)));
    } catch {
      return response.writeHead(404).end(JSON.stringify({ error: "not in npm's cache; run npm ci to fill it" }));
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    env: {
      npm_config_registry: url,
      npm_config_audit: "false",
      npm_config_update_notifier: "false",
      // Else node-gyp fetches Node's headers, for two optional add-ons of a development dependency.
      npm_config_nodedir: "/nonexistent",
    },
    stop: () => void server.close().closeAllConnections(),
  };
}
