import type { LeaseValue } from "../../core/leader/lease-value.ts";
import type { Labels } from "../../core/model/cluster.ts";
import type { LeaseView } from "../../core/model/ports.ts";
import { Listeners } from "../../runtime/listeners.ts";

/**
 * The values on the controller's Lease. A save goes out with the next renewal, so it costs no call, and only the
 * replica that still holds the Lease can make one.
 */
export class LeaseState {
  readonly changed = new Listeners<[key: string]>();
  #annotations: Labels = {};
  readonly #unsaved = new Map<string, { text: string; onSaved: (() => void)[] }>();

  /** As last read. */
  get annotations(): Labels {
    return this.#annotations;
  }

  get<Value>(stored: LeaseValue<Value>): Value {
    return stored.of({ annotations: this.#annotations });
  }

  /** Whether the Lease has this value, and no save is on its way that would replace it. */
  holds<Value>(stored: LeaseValue<Value>, value: Value): boolean {
    return !this.#unsaved.has(stored.key) && stored.write(value) === stored.write(this.get(stored));
  }

  /** Resolves once `get` returns the value, or a later one. If the Lease is lost first, it never does. */
  save<Value>(stored: LeaseValue<Value>, value: Value): Promise<void> {
    return new Promise((resolve) => {
      const onSaved = [...(this.#unsaved.get(stored.key)?.onSaved ?? []), resolve];
      this.#unsaved.set(stored.key, { text: stored.write(value), onSaved });
    });
  }

  /** What the next renewal should write. */
  annotationsOver(lease: LeaseView | undefined): Labels {
    // A Lease that someone has deleted must not take a pause with it.
    const stored = lease?.annotations ?? this.#annotations;
    return { ...stored, ...Object.fromEntries(this.#unsaved.entries().map(([key, { text }]) => [key, text])) };
  }

  observe({ annotations }: LeaseView): void {
    const before = this.#annotations;
    this.#annotations = annotations;
    for (const [key, { text, onSaved }] of this.#unsaved) {
      if (annotations[key] !== text) continue;
      this.#unsaved.delete(key);
      for (const resolve of onSaved) resolve();
    }
    for (const key of Object.keys({ ...before, ...annotations }))
      if (before[key] !== annotations[key]) this.changed.emit(key);
  }

  /** For when the Lease is lost: the next leader decides for itself. */
  dropUnsaved(): void {
    this.#unsaved.clear();
  }
}
