import { examine } from "./support/checkup.ts";
import { marksIn, runForJson, start } from "./support/commands.ts";
import { expect, test } from "./support/fixture.ts";

test("a rotation whose reader goes away stops with one line, and the same command finishes it", async ({ lab }) => {
  const [old] = await lab.group("blue", { desired: 1, nodes: { joinMs: 200 } });
  await (await lab.startController()).untilLogged("Leading");
  const rotation = start(lab, "rotate --group blue");

  rotation.process.stdout.once("data", () => rotation.process.stdout.destroy());

  const stderr = "lastcall: stopped, because its output was closed; the same command resumes it\n";
  expect(await rotation.exited).toMatchObject({ code: 130, stderr });
  expect(await runForJson(lab, "rotate --group blue")).toMatchObject({ code: 0, groups: [{ desired: 1 }] });
  expect(lab.machinesOf("blue")).not.toContainEqual(old);
  await expect.poll(() => marksIn(lab)).toEqual([]);
});

test("stray variables that make a dry run and silence the log are warned of all the same", async ({ lab }) => {
  const controller = await lab.startController({ env: { DRY_RUN: "true", LOG_LEVEL: "error" } });

  await controller.stop();

  expect(controller.logs).toMatchObject([
    { level: "warn", event: "DoubtfulSetting", msg: expect.stringMatching(/^DRY_RUN sets --dry-run/) },
    { level: "warn", event: "DoubtfulSetting", msg: expect.stringMatching(/^LOG_LEVEL sets --log-level/) },
    { level: "warn", event: "NotDraining" },
  ]);
});

test("doctor warns of a memory limit that is too low, and of an autoscaler too old for the taint", async ({ lab }) => {
  const [a] = await lab.group("blue", { desired: 1 });
  const run = (name: string, container: object) =>
    lab.apps.pod(name, {
      on: a.node,
      metadata: { labels: { "app.kubernetes.io/name": name } },
      spec: {
        containers: [
          { name: "proxy", image: "proxy:1.2" },
          { name, ...container },
        ],
      },
    });
  await run("lastcall", { image: "lastcall", resources: { limits: { memory: "100Mi" } } });
  await run("aws-cluster-autoscaler", { image: "localhost:5000/autoscaling/cluster-autoscaler:v1.28.7" });

  const { found } = await examine(lab);

  expect([found["low-memory"], found["old-autoscaler"]]).toMatchObject([
    { severity: "warning", text: expect.stringMatching(/default\/lastcall .*100Mi/) },
    { severity: "warning", text: expect.stringContaining("1.28") },
  ]);
});
