import { decodeMessage } from "../../../src/aws/envelopes.ts";
import type { Queue } from "../../../src/core/model/ports.ts";
import { SECOND } from "./clock.ts";
import type { Replica } from "./replica.ts";
import type { World } from "./world.ts";

export const QUEUE_ARN = "arn:aws:sqs:us-east-1:123456789012:lastcall";
const VISIBILITY_MS = 30 * SECOND;
const LONG_POLL_MS = 10 * SECOND;
/** After this many, the message goes to the dead-letter queue. */
const MOST_RECEIVES = 20;

export interface Message {
  id: string;
  body: string;
  visibleAtMs: number;
  receives: number;
}

/** A standard SQS queue, and the unreliable way into it. */
export class MessageQueue {
  firstReceives = 0;
  readonly messages = new Set<Message>();
  /** The chances that a message is lost or comes twice, and its longest delay, which reorders messages. */
  post = { loss: 0, duplication: 0, delayMs: 100 };
  readonly #world: World;
  readonly #longPolls = new Set<() => void>();
  #sent = 0;

  constructor(world: World) {
    this.#world = world;
  }

  send(body: string) {
    const { random, clock } = this.#world;
    const { loss, duplication, delayMs } = this.post;
    for (let copies = random.chance(loss) ? 0 : 1 + Number(random.chance(duplication)); copies > 0; copies--) {
      clock.after(random.between(1, delayMs), () => {
        this.messages.add({ id: `message-${++this.#sent}`, body, visibleAtMs: 0, receives: 0 });
        for (const wake of [...this.#longPolls]) wake();
      });
    }
  }

  portFor(replica: Replica): Queue {
    const { clock } = replica;
    const deliveryOf = (message: Message) => ({
      id: message.id,
      decoded: decodeMessage(message.body, clock.now()),
      delete: () => replica.call("aws", "DeleteMessage", message, () => void this.messages.delete(message)),
      handBack: () =>
        replica.call("aws", "ChangeMessageVisibility", message, () => {
          message.visibleAtMs = clock.now() + 5 * SECOND;
        }),
    });
    return {
      consume: async (listener, signal) => {
        while (!signal.aborted) {
          const received = await replica
            .call("aws", "ReceiveMessage", {}, () => this.#receive())
            .catch((error) => (signal.aborted ? undefined : listener.onPoll(error)));
          if (signal.aborted) return;
          for (const message of received ?? []) listener.onDelivery(deliveryOf(message));
          if (received) listener.onPoll();
          if (!received?.length) await this.#untilVisible(replica, received ? LONG_POLL_MS : SECOND);
        }
      },
    };
  }

  #receive() {
    const nowMs = this.#world.clock.now();
    const batch = [...this.messages].filter(({ visibleAtMs }) => visibleAtMs <= nowMs).slice(0, 10);
    for (const message of batch) {
      message.visibleAtMs = nowMs + VISIBILITY_MS;
      if (message.receives === 0) this.firstReceives++;
      if (++message.receives === MOST_RECEIVES) this.messages.delete(message);
    }
    return batch;
  }

  #untilVisible({ clock }: Replica, longestMs: number) {
    const soonestMs = Math.min(...[...this.messages].map(({ visibleAtMs }) => visibleAtMs - clock.now()));
    return new Promise<void>((resolve) => {
      const wake = () => {
        this.#longPolls.delete(wake);
        cancel();
        clock.after(0, resolve);
      };
      const cancel = clock.after(Math.min(longestMs, Math.max(soonestMs, SECOND)), wake);
      this.#longPolls.add(wake);
    });
  }
}
