import { join } from "node:path";
import { Child } from "../../lab/support/child.ts";
import { freePort } from "../../lab/support/ports.ts";
import { outputOf, toolPath } from "./tools.ts";

export const ACCOUNT = "123456789012";
export const REGION = "eu-west-2";

export type Moto = Awaited<ReturnType<typeof startMoto>>;

/** An empty account on loopback. */
export async function startMoto(home: string) {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const env = {
    HOME: home,
    AWS_ACCESS_KEY_ID: "lab",
    AWS_SECRET_ACCESS_KEY: "not-a-secret",
    AWS_REGION: REGION,
    AWS_DEFAULT_REGION: REGION,
    AWS_ENDPOINT_URL: url,
    AWS_EC2_METADATA_DISABLED: "true",
  };
  const python = (script: string, ...args: string[]) =>
    new Child(toolPath("lab", "bin/python"), [join(import.meta.dirname, script), ...args], env);
  const server = python("moto_server.py", "--host", "127.0.0.1", "--port", String(port));
  await server.until(() => fetch(`${url}/moto-api/`));
  return {
    env,
    stop: () => server.kill(),
    /** Runs one of the jobs in `account.py`. */
    ask: async (job: string, input: object = {}) =>
      JSON.parse(await outputOf(python("account.py", job, JSON.stringify(input)).exited)),
  };
}
