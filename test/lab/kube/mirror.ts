import { EventEmitter } from "node:events";
import { createInterface } from "node:readline";
import { sleep } from "../support/until.ts";
import type { Api, KubeObject } from "./api.ts";

/** A live copy of one collection, keyed by UID. `change` gives (now, before); either is missing at the ends of a life. */
export class Mirror extends EventEmitter<{ change: [KubeObject | undefined, KubeObject | undefined] }> {
  readonly #objects = new Map<string, KubeObject>();
  readonly #api: Api;
  readonly #path: string;
  #isStopped = false;

  constructor(api: Api, path: string) {
    super();
    this.#api = api;
    this.#path = path;
    void this.#follow();
  }

  all = () => [...this.#objects.values()];
  get = (uid: string) => this.#objects.get(uid);
  named = (name: string) => this.all().find((object) => object.metadata.name === name);

  stop() {
    this.#isStopped = true;
  }

  async #follow() {
    while (!this.#isStopped) {
      try {
        await this.#watch(await this.#relist());
      } catch {
        await sleep(100); // The API server is down, which tests arrange on purpose.
      }
    }
  }

  async #relist(): Promise<string> {
    const { items, metadata } = await this.#api.get(this.#path);
    const listed = new Set(items.map((object: KubeObject) => object.metadata.uid));
    for (const uid of this.#objects.keys()) if (!listed.has(uid)) this.#store(uid, undefined);
    for (const object of items) this.#store(object.metadata.uid, object);
    return metadata.resourceVersion;
  }

  async #watch(version: string) {
    const joint = this.#path.includes("?") ? "&" : "?";
    const response = await this.#api.open("GET", `${this.#path}${joint}watch=true&resourceVersion=${version}`);
    try {
      for await (const line of createInterface({ input: response })) {
        const { type, object } = JSON.parse(line);
        if (type === "ERROR") return;
        this.#store(object.metadata.uid, type === "DELETED" ? undefined : object);
      }
    } finally {
      response.destroy();
    }
  }

  #store(uid: string, object: KubeObject | undefined) {
    const before = this.#objects.get(uid);
    if (object) {
      delete object.metadata.managedFields;
      this.#objects.set(uid, object);
    } else {
      this.#objects.delete(uid);
    }
    if (object || before) this.emit("change", object, before);
  }
}
