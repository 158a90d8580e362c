import http from "node:http";
import https from "node:https";
import PQueue from "p-queue";
import { ProxyAgent } from "proxy-agent";
import type { Loop } from "../../cache/loop.ts";
import { announcement, type Milestone, milestoneOf } from "../../core/model/announcements.ts";
import type { Report } from "../../core/model/reports.ts";
import { terminalSafeJson } from "../../core/model/text.ts";
import { SECOND_MS } from "../../core/model/time.ts";
import { backoffMs, sleep } from "../../runtime/clock.ts";

const POST_TIMEOUT_MS = 5 * SECOND_MS;
const ATTEMPTS = 3;
const MOST_WAITING = 1000;
const MOST_SUMMARIES_WAITING = 50;
const MOST_INSTANCES_REMEMBERED = 10_000;

export interface WebhookOptions {
  url: URL;
  format: "auto" | "json" | "slack";
  clusterName: string;
}

/** Posts each drain's milestones, in order and in the background. The address is a secret, and is never logged. */
export class Webhook {
  readonly #posts = new PQueue({ concurrency: 1 });
  readonly #agent = new ProxyAgent({ keepAlive: true });
  /** Thirty pods under one budget are one piece of news. By instance, oldest first. */
  readonly #told = new Map<string, Set<string>>();
  readonly #options: WebhookOptions;
  readonly #loop: Loop;

  constructor(options: WebhookOptions, loop: Loop) {
    this.#options = options;
    this.#loop = loop;
  }

  record(report: Report): void {
    const milestone = milestoneOf(report);
    if (milestone === undefined || this.#isRepeat(milestone, report)) return;
    // The summary of a large rollout comes when the queue is at its fullest.
    if (this.#posts.size >= MOST_WAITING + (milestone === "rollout" ? MOST_SUMMARIES_WAITING : 0)) {
      this.#fail(`${MOST_WAITING} posts are already waiting`);
      return;
    }
    const { url, format, clusterName } = this.#options;
    const shape = format !== "auto" ? format : url.hostname === "hooks.slack.com" ? "slack" : "json";
    const body = terminalSafeJson(JSON.stringify(announcement(report, shape, clusterName, this.#loop.clock.now())));
    void this.#posts.add(() => this.#deliver(body));
  }

  flushed(): Promise<void> {
    return this.#posts.onIdle();
  }

  #isRepeat(milestone: Milestone, { event, instanceId, blocker, app }: Report): boolean {
    if (instanceId === undefined || (milestone === "forced" && event !== "HoldLifted")) return false;
    if (milestone === "start") this.#told.delete(instanceId);
    const told = this.#told.get(instanceId) ?? new Set();
    const news = milestone === "done" ? milestone : `${event} ${blocker} ${app}`;
    if (told.has(news)) return true;
    this.#told.set(instanceId, told.add(news));
    if (this.#told.size > MOST_INSTANCES_REMEMBERED) this.#told.delete(this.#told.keys().next().value ?? "");
    return false;
  }

  async #deliver(body: string): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      // An error's message can quote the address, so only its code is kept.
      const answer = await this.#post(body).catch((error: NodeJS.ErrnoException) => error.code ?? error.name);
      if (typeof answer === "number" && answer < 300) return;
      const mayPass = typeof answer === "string" || answer === 429 || answer >= 500;
      if (!mayPass || attempt === ATTEMPTS) return this.#fail(typeof answer === "number" ? `HTTP ${answer}` : answer);
      await sleep(this.#loop.clock, backoffMs(attempt + 2), this.#loop.signal);
    }
  }

  #post(body: string): Promise<number> {
    const { url } = this.#options;
    const options = {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      agent: this.#agent,
      signal: AbortSignal.timeout(POST_TIMEOUT_MS),
    };
    return new Promise((resolve, reject) => {
      const request = (url.protocol === "http:" ? http : https).request(url, options, (response) =>
        resolve(response.resume().statusCode ?? 0),
      );
      // A request that still waits for a proxy's tunnel has no socket, and so emits no error when it is aborted.
      options.signal.addEventListener("abort", () => reject({ code: "ETIMEDOUT" }));
      request.on("error", (error) => options.signal.aborted || reject(error)).end(body);
    });
  }

  #fail(cause: string): void {
    this.#loop.report({ event: "WebhookFailed", text: `dropped a post to the webhook: ${cause}` });
  }
}
