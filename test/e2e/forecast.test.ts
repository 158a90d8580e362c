import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { parse } from "yaml";
import { PROJECT_ROOT } from "../lab/controller.ts";
import type { Lab } from "../lab/lab.ts";
import { newVersion, operatorWrites, runForJson } from "./support/commands.ts";
import { expect, test, until } from "./support/fixture.ts";
import { listen } from "./support/http.ts";
import { routeRefreshEvents } from "./support/replacement.ts";

const MANUAL = readFileSync(`${PROJECT_ROOT}docs/forecasts.md`, "utf8");
const READER_ROLE = parse(/```yaml\n(.*?)```/s.exec(MANUAL)[1]);

/** The lab fails a test in which a service account is denied anything. */
async function readerOf(lab: Lab) {
  const { apiVersion, kind, metadata } = await lab.create(READER_ROLE);
  const account = { kind: "ServiceAccount", name: "reader", namespace: "default" };
  await lab.create({ apiVersion: "v1", kind: account.kind, metadata: { name: "reader", namespace: "default" } });
  const roleRef = { kind, name: metadata.name };
  await lab.create({
    apiVersion,
    kind: "ClusterRoleBinding",
    metadata: { name: "reader" },
    roleRef,
    subjects: [account],
  });
  return { KUBECONFIG: lab.plane.writeKubeconfig("reader", await lab.cluster.tokenFor("default", "reader")) };
}

test("the manual's reader forecasts a refresh, which then leaves a summary, a post and Events", async ({ lab }) => {
  const posts = [];
  const url = await listen(
    createServer(async (request, response) => {
      posts.push(await json(request));
      response.end();
    }),
  );
  const blue = await lab.group("blue", { desired: 2, launchTemplate: { version: "1" } });
  await lab.group("green", { desired: 0 });
  const on = blue.map(({ node }) => node);
  await lab.disks.create("data-db-0");
  await lab.apps.deployment("web", { on });
  await lab.apps.statefulSet("db", { on: [on[0]], withDisks: true });
  routeRefreshEvents(lab);
  await lab.startController({ flags: ["--webhook-url", url] });
  const env = await readerOf(lab);
  const documentOf = async (line: string) =>
    JSON.parse((await lab.lastcall([...line.split(" "), "--output", "json"], env).exited).stdout);

  for (const line of ["refresh blue --replace-all", "rotate --group blue", "cutover --from blue --to green"]) {
    const plan = await documentOf(`${line} --dry-run`);
    expect(plan.findings.map(({ code }) => code)).not.toContain("unchecked");
    expect(plan).toMatchObject({ result: "planned", estimate: { seconds: expect.any(Number) } });
    expect(plan.apps).toMatchObject([
      { namespace: "default", kind: "StatefulSet", name: "db", replicas: 1, keeps: 0, copies: 0 },
      { namespace: "default", kind: "Deployment", name: "web", replicas: 2, keeps: 2, copies: 1 },
    ]);
  }
  expect(operatorWrites(lab)).toEqual([]);

  newVersion(lab);
  expect(await runForJson(lab, "refresh blue --version 2 --canary-wait 0s")).toMatchObject({ result: "done" });

  const { rollout } = await until(() => posts.find(({ event }) => event === "rollout"));
  const lowestOf = (name: string) => ({ name, lowestReady: lab.observer.app(name).lowestReady });
  expect(rollout).toMatchObject({
    ...{
      id: lab.cloud.apply("autoscaling", "DescribeInstanceRefreshes", { AutoScalingGroupName: "blue" })
        .InstanceRefreshes[0].InstanceRefreshId,
    },
    ...{ outcome: "succeeded", nodes: 2, to: [{ version: "2", image: "ami-2" }] },
    apps: [lowestOf("db"), lowestOf("web")],
  });
  await expect.poll(async () => (await documentOf("history --group BLUE")).rollouts).toEqual([rollout]);
  expect((await documentOf("history --app deploy/web")).rollouts).toMatchObject([{ apps: [{ name: "web" }] }]);
  expect((await lab.lastcall(["history", "--app", "wev"]).exited).stdout).toMatch(
    /Nothing that matches.*The record has web/,
  );
  for (const name of ["deployment/web", "statefulset/db"])
    expect((await lab.kubectl("describe", name)).match(/PodsMoving .* lastcall /g)).toHaveLength(1);
});
