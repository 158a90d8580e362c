import { delimiter } from "node:path";
import { expect, test, vi } from "vitest";
import { loadKubeTarget } from "../../../src/kube/config.ts";
import { PROJECT_ROOT } from "../../lab/controller.ts";
import { Child } from "../../lab/support/child.ts";
import { workspace } from "./api-server.ts";

const kubeconfig = (name: string, port: number) => `current-context: ${name}
clusters:
- { name: ${name}, cluster: { server: "https://127.0.0.1:${port}" } }
users:
- { name: me, user: { token: token-${port} } }
contexts:
- { name: ${name}, context: { cluster: ${name}, user: me } }
`;
const PROD = kubeconfig("prod", 2);
const adding = (list: string, entry: string) => PROD.replace(`${list}:\n`, `${list}:\n- ${entry}\n`);

function load(files: (string | Buffer | undefined)[], context?: string) {
  const { path, write } = workspace();
  const paths = files.map((text, index) => (text === undefined ? `${path}/absent` : write(`config-${index}`, text)));
  vi.stubEnv("KUBECONFIG", paths.join(delimiter));
  return loadKubeTarget({ context }, `${path}/no-account`);
}

test("a list of kubeconfigs gives the cluster that kubectl would use", () => {
  const files = [undefined, kubeconfig("staging", 1), PROD, kubeconfig("staging", 3)];
  expect(load(files)).toMatchObject({ server: "https://127.0.0.1:1", user: { token: "token-1" } });
  expect(load(files, "prod")).toMatchObject({ server: "https://127.0.0.1:2", user: { token: "token-1" } });
});

test.for<[string, string[]]>([
  ["saved on Windows", [`\uFEFF${PROD.replaceAll("\n", "\r\n")}`]],
  ["after an empty file", ["", PROD]],
  ["after a file of comments", ["# nothing yet\n", PROD]],
  ["after the file that kubectl leaves when emptied", ['clusters: null\nusers: null\ncurrent-context: ""\n', PROD]],
  ["with another context that has no cluster", [adding("contexts", "{ name: half, context: { user: me } }")]],
  ["with another cluster that has no server", [adding("clusters", "{ name: half, cluster: {} }")]],
  ["with another user whose settings are wrong", [adding("users", "{ name: half, user: { exec: 7 } }")]],
  ["with an entry that has no name", [adding("users", "{ user: {} }")]],
  ["with a key twice", [`current-context: gone\n${PROD}`]],
  ["with a second document", [`---\n${PROD}---\n`]],
  ["with a merge key", [`base: &base { user: me }\n${PROD.replace("user: me }", "<<: *base }")}`]],
  ["with a number for a name", [kubeconfig("2026", 2)]],
  [
    "with no scheme on its server",
    [PROD.replace('"https://127.0.0.1:2"', "127.0.0.1:2, insecure-skip-tls-verify: true")],
  ],
])("a kubeconfig %s is read, as by kubectl", ([, files]) => {
  expect(load(files)).toMatchObject({ server: "https://127.0.0.1:2", user: { token: "token-2" } });
});

test("with no KUBECONFIG, the home folder's is read", () => {
  const { path, write } = workspace();
  write(".kube/config", PROD);
  vi.stubEnv("KUBECONFIG", "");
  expect(loadKubeTarget({}, `${path}/no-account`).server).toBe("https://127.0.0.1:2");
});

test.for<[(string | undefined)[], RegExp]>([
  [[undefined], /absent does not exist\); check KUBECONFIG$/],
  [[""], /no context in .*config-0 and no service account; set KUBECONFIG/],
  [[PROD, "users: [hush\n  {{"], /^cannot read the kubeconfig \(.*config-1 is not valid YAML at line 2\)/],
  [["hush"], /config-0 is not a kubeconfig/],
  [[PROD.replace("current-context: prod", "")], /no current context; choose one with --context \(prod\)$/],
  [[PROD.replace("context: prod", "context: dev")], /no context "dev"; choose one with --context \(prod\)$/],
  [[PROD.replace("cluster: prod", "cluster: dev")], /context "prod" names the cluster "dev", which .*; fix/],
  [[PROD.replace("server:", "sever:")], /cluster "prod" in .*config-0 has no valid server; fix/],
  [[PROD.replace("https:", "ftp:")], /server "ftp:.*" is not a URL/],
  [[PROD.replace("token: token-2", "exec: { args: [hush] }")], /user "me" in .*config-0 has no valid exec.command/],
])("a kubeconfig that cannot be used gets one line that quotes no secret: %#", ([files, complaint]) => {
  expect(() => load(files)).toThrow(complaint);
  expect(() => load(files)).not.toThrow(/hush|\n/);
});

test("reaching Kubernetes with a token loads nothing from the client library, so no update of it can break that", async () => {
  const script = `import { registerHooks } from "node:module";
    registerHooks({ resolve: (name, context, next) => (console.log(name), next(name, context)) });
    for (const name of ["config", "connection", "cluster"]) await import("${PROJECT_ROOT}src/kube/" + name + ".ts");`;

  const { code, stdout } = await new Child(process.execPath, ["--input-type=module", "--eval", script]).exited;

  expect([code, stdout.match(/^(p-queue|@kubernetes).*/gm)?.at(0)]).toEqual([0, "p-queue"]);
  expect(stdout).not.toContain("@kubernetes");
});
