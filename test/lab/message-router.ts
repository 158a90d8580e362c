import type { Cloud } from "./aws/cloud.ts";
import { QUEUE_IS_GONE, type Queue } from "./queue.ts";

/** A test may destroy the queue, and what is sent to it is then lost. */
function unlessDeleted(error: Error) {
  if (!QUEUE_IS_GONE.test(error.message)) throw error;
}

/** Carries the cloud's messages to the queue, in order. A test changes the public fields to misdeliver them. */
export class MessageRouter {
  /** Messages that hooks send to the queue. Return nothing to lose one, several to duplicate it, or re-wrap it. */
  hookRoute = (body: string): string[] => [body];
  /** Events on the account's bus. No rule sends them to the queue unless a test makes one. */
  eventBridgeRoute = (_body: string): string[] => [];
  /** Every hook message, delivered or not. */
  readonly hookMessages: string[] = [];
  #deliveries = Promise.resolve();

  constructor(cloud: Cloud, queue: Queue) {
    cloud.on("message", ({ route, targetArn, body }) => {
      if (route === "hook" && targetArn !== queue.arn) return;
      if (route === "hook") this.hookMessages.push(body);
      for (const copy of route === "hook" ? this.hookRoute(body) : this.eventBridgeRoute(body)) {
        this.#deliveries = this.#deliveries.then(() => queue.send(copy)).catch(unlessDeleted);
      }
    });
  }

  /** As in an account that has run for a while, with the rule for Spot warnings that the templates make. */
  routeAsDeployed() {
    // A new hook's test message would be long gone in real life, and costs NTH a poll each time that it comes back.
    this.hookRoute = (body) => (body.includes("TEST_NOTIFICATION") ? [] : [body]);
    this.eventBridgeRoute = (body) => (body.includes("Spot Instance Interruption") ? [body] : []);
  }

  delivered() {
    return this.#deliveries;
  }
}
