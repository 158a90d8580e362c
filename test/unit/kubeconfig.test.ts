import { writeFileSync } from "node:fs";
import { delimiter } from "node:path";
import { afterAll, expect, test, vi } from "vitest";
import { loadKubeTarget } from "../../src/kube/config.ts";
import { scratchFolder } from "../lab/support/child.ts";

const folder = scratchFolder();
afterAll(() => {
  vi.unstubAllEnvs();
  folder.remove();
});

const kubeconfig = (name: string, port: number) => `current-context: ${name}
clusters: [{ name: ${name}, cluster: { server: "https://127.0.0.1:${port}" } }]
users: [{ name: me, user: { token: token-${port} } }]
contexts: [{ name: ${name}, context: { cluster: ${name}, user: me } }]
`;

function load(files: (string | undefined)[], context?: string) {
  const paths = files.map((text, index) => {
    if (text === undefined) return `${folder.path}/absent`;
    writeFileSync(`${folder.path}/${index}`, text);
    return `${folder.path}/${index}`;
  });
  vi.stubEnv("KUBECONFIG", paths.join(delimiter));
  const { server, config } = loadKubeTarget({ context });
  return [server, config.getCurrentUser()?.token];
}

test("a list of kubeconfigs gives the cluster that kubectl would use", () => {
  const files = [undefined, kubeconfig("staging", 1), kubeconfig("prod", 2), kubeconfig("staging", 3)];
  expect(load(files)).toEqual(["https://127.0.0.1:1", "token-1"]);
  expect(load(files, "prod")).toEqual(["https://127.0.0.1:2", "token-1"]);
});

test("a kubeconfig saved on Windows is read", () => {
  expect(load([`\uFEFF${kubeconfig("prod", 2).replaceAll("\n", "\r\n")}`])[0]).toBe("https://127.0.0.1:2");
});

test("a list with no file that exists says so", () => {
  expect(() => load([undefined])).toThrow(/absent does not exist\); check KUBECONFIG/);
});
