import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { Webhook } from "../../src/controller/telemetry/webhook.ts";
import type { Report } from "../../src/core/model/reports.ts";
import { systemClock as clock } from "../../src/runtime/clock.ts";
import { listen } from "../e2e/support/http.ts";

const NODE = { instanceId: "i-1", group: "blue", node: { name: "blue-1", uid: "u" } };
const about = (event: Report["event"], more: Partial<Report> = {}): Report => ({ ...NODE, event, text: "", ...more });

afterEach(() => void vi.unstubAllEnvs());

/** Its signal has aborted, so it does not pause between attempts. */
function webhookTo(url: string, format: "json" | "slack" = "json") {
  const failures: string[] = [];
  const loop = { clock, signal: AbortSignal.abort(), report: ({ text }: Report) => void failures.push(text) };
  return { failures, webhook: new Webhook({ url: new URL(url), format, clusterName: "c1" }, loop) };
}

async function post(reports: Report[], format: "json" | "slack", statuses: number[] = []) {
  vi.stubEnv("no_proxy", "*");
  const posts: unknown[] = [];
  const server = createServer(async (request, response) => {
    posts.push(await json(request));
    response.writeHead(statuses.shift() ?? 200).end();
  });
  const { webhook, failures } = webhookTo(await listen(server), format);
  for (const report of reports) webhook.record(report);
  await webhook.flushed();
  return { posts, failures };
}

test("a drain is told in Slack's form, with each kind of blocker and its end said once", async () => {
  const budget = about("Blocked", { blocker: "budget" });
  const drain = [about("Fenced"), budget, budget, about("Evicted"), about("ForcedDeletion"), about("Drained")];
  const { posts } = await post([...drain, about("Released"), about("Fenced"), budget], "slack");
  expect(posts).toEqual(
    ["start", "blocked", "forced", "done", "start", "blocked"].map((milestone) => ({
      text: `lastcall ${milestone} in c1: blue-1, i-1: `,
      mrkdwn: false,
    })),
  );
});

test("other people's text stays text", async () => {
  const reports = [about("Blocked", { text: '<!channel> & <a|b> "}' })];
  expect((await post(reports, "json")).posts).toMatchObject([{ message: reports[0].text }]);
  expect((await post(reports, "slack")).posts).toMatchObject([
    { text: expect.stringContaining('&lt;!channel&gt; &amp; &lt;a|b&gt; "}') },
  ]);
});

test.for([
  { statuses: [429, 503], tries: 3, failures: [] },
  { statuses: [500, 500, 500], tries: 3, failures: ["dropped a post to the webhook: HTTP 500"] },
  { statuses: [403], tries: 1, failures: ["dropped a post to the webhook: HTTP 403"] },
])("answers $statuses lead to $tries tries", async ({ statuses, tries, failures }) => {
  expect(await post([about("Fenced")], "json", [...statuses])).toMatchObject({ posts: { length: tries }, failures });
});

test("a proxy that never opens its tunnel does not stop later posts", async () => {
  const timeout = AbortSignal.timeout.bind(AbortSignal);
  const hurry = vi.spyOn(AbortSignal, "timeout").mockImplementation(() => timeout(200));
  onTestFinished(() => hurry.mockRestore());
  const proxy = await listen(createServer().on("connect", (_, socket) => socket.unref()));
  for (const name of ["no_proxy", "NO_PROXY", "npm_config_no_proxy", "npm_config_https_proxy"]) vi.stubEnv(name, "");
  vi.stubEnv("https_proxy", proxy);
  const { webhook, failures } = webhookTo(proxy.replace("http", "https"));

  webhook.record(about("Fenced"));
  await webhook.flushed();

  expect(failures).toEqual(["dropped a post to the webhook: ETIMEDOUT"]);
});
