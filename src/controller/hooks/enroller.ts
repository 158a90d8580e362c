import { isDeepStrictEqual } from "node:util";
import { reportFailure } from "../../cache/loop.ts";
import { hookToPut, LISTED_GROUPS, listedAmong } from "../../core/enrolment/wanted-hook.ts";
import type { HookSpec } from "../../core/model/fleet.ts";
import { formatDuration } from "../../core/model/time.ts";
import { Reconciler } from "../../runtime/reconciler.ts";
import type { LeaderDeps } from "../leader/deps.ts";

/** No ASG has an empty name. */
const LIST = "";

/** Gives lastcall's terminate hook to each ASG that asks for it, and puts it back. It never deletes one. */
export class Enroller {
  readonly #deps: LeaderDeps;
  readonly #reconciler: Reconciler<string>;

  constructor(deps: LeaderDeps) {
    const { inventory, signal } = deps;
    this.#deps = deps;
    this.#reconciler = new Reconciler(deps, {
      reconcile: (name) => void (name === LIST ? this.#keepList() : this.#keepHook(name)),
      onError: (group, error, failures) => reportFailure(deps, error, failures, { group }),
    });
    const look = (name: string): void => {
      for (const key of [name, LIST]) this.#reconciler.enqueue(key);
    };
    const lookAtAll = (): void => {
      for (const { group } of inventory.groups()) look(group.name);
    };
    inventory.groupChanged.add(look, signal);
    inventory.becameKnown.add(lookAtAll, signal);
    lookAtAll();
  }

  /** For a replica that is being uninstalled, and has seconds left. */
  async cutHooksShort(): Promise<void> {
    await Promise.allSettled(
      this.#deps.inventory.groups().map(async ({ group }) => {
        const hook = this.#wanted(group.name, true);
        if (hook !== undefined) await this.#put(group.name, hook, true);
      }),
    );
  }

  #wanted(name: string, isBeingRemoved: boolean): HookSpec | undefined {
    const { inventory, hooks, lease } = this.#deps;
    const known = inventory.group(name);
    // A function, since nearly always nothing is wanted, and thousands of hooks may be open.
    const isHolding = (): boolean => hooks.all().some(({ groupName }) => groupName === name);
    return known && hookToPut(known, lease.get(LISTED_GROUPS).groups, { isBeingRemoved, isHolding });
  }

  #keepList(): void {
    const { inventory, lease, clock } = this.#deps;
    const stored = lease.get(LISTED_GROUPS).groups;
    const groups = inventory.known ? listedAmong(inventory.groups(), stored, clock.now()) : stored;
    if (!isDeepStrictEqual(groups, stored))
      this.#reconciler.start(LIST, "save", () => lease.save(LISTED_GROUPS, { v: 1, groups }));
  }

  #keepHook(name: string): void {
    const { inventory, removal, signal } = this.#deps;
    const wanted = (): HookSpec | undefined => this.#wanted(name, removal.isUnderWay);
    const keep = async (): Promise<void> => {
      // A quiet group's hooks were read minutes ago, and somebody may have added this one since.
      await inventory.rereadGroup(name);
      const hook = wanted();
      if (hook === undefined || signal.aborted) return;
      await this.#put(name, hook, removal.isUnderWay);
      await inventory.rereadGroup(name);
      if (isDeepStrictEqual(wanted(), hook)) throw new Error(`AWS does not show hook ${hook.name} of ${name} yet`);
    };
    if (wanted() === undefined) this.#reconciler.forget(name);
    else this.#reconciler.start(name, "put", keep);
  }

  async #put(group: string, hook: HookSpec, isBeingRemoved: boolean): Promise<void> {
    await this.#deps.fleet.putHook(group, hook);
    const text = `hook ${hook.name} of ${group} is set to ${formatDuration(hook.timeoutMs)}, then ${hook.defaultResult}`;
    this.#deps.report(
      isBeingRemoved
        ? { event: "HookShortened", group, text: `lastcall is being removed, so ${text}` }
        : { event: "Enrolled", group, text },
    );
  }
}
