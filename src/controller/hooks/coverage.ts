import { reportFailure } from "../../cache/loop.ts";
import type { Nodes } from "../../cache/nodes.ts";
import { Strays } from "../../cache/strays.ts";
import {
  type Candidate,
  orphanedHooksOf,
  type Unprotected,
  unprotectedAmong,
} from "../../core/enrolment/protection.ts";
import { ENROLL_TAG, enrolledBy } from "../../core/enrolment/wanted-hook.ts";
import type { Report } from "../../core/model/reports.ts";
import { MINUTE_MS, SECOND_MS } from "../../core/model/time.ts";
import { Reconciler } from "../../runtime/reconciler.ts";
import type { Context } from "../context.ts";
import type { Inventory } from "./inventory.ts";

const LOOK_EVERY_MS = 30 * SECOND_MS;
const REMIND_EVERY_MS = 5 * MINUTE_MS;

/** Says which ASGs would lose their nodes with no drain. */
export class Coverage {
  readonly #inventory: Inventory;
  readonly #nodes: Nodes;
  readonly #context: Context;
  #strays: Candidate[] = [];
  /** By group name, and by the empty name for having no group at all. */
  #tellAtMs = new Map<string, number>();

  constructor(inventory: Inventory, nodes: Nodes, context: Context) {
    this.#inventory = inventory;
    this.#nodes = nodes;
    this.#context = context;
    const { clock, fleet, ownership, signal } = context;
    const strays = new Strays(fleet, ownership.tag);
    let lookAtMs = 0;
    const look = async (): Promise<void> => {
      lookAtMs = clock.now() + LOOK_EVERY_MS;
      this.#tell();
      this.#strays = await strays.among(nodes.all(), (id) => inventory.instance(id) !== undefined);
      this.#tell();
    };
    const reconciler: Reconciler<"coverage"> = new Reconciler(context, {
      reconcile: () => {
        if (clock.now() >= lookAtMs) reconciler.start("coverage", "look", look);
        return lookAtMs > clock.now() ? lookAtMs : undefined;
      },
      onError: (_, error, failures) => reportFailure(context, error, failures),
    });
    inventory.becameKnown.add(() => reconciler.enqueue("coverage"), signal);
  }

  get unclaimedHooks(): number {
    return this.#inventory.groups().flatMap(orphanedHooksOf).length;
  }

  unprotected(): Unprotected[] {
    const inventory = this.#inventory;
    const joined = inventory.instances().filter(({ id }) => this.#nodes.of(id) !== undefined);
    const byGroup = Map.groupBy(joined, ({ groupName }) => groupName);
    const tagged = inventory
      .groups()
      .map((known) => ({ ...known, isTagged: true, nodes: byGroup.get(known.group.name)?.length ?? 0 }));
    const strays = this.#strays.filter(({ group }) => inventory.group(group.name) === undefined);
    return unprotectedAmong([...tagged, ...strays], this.#context.ownership);
  }

  #gaps(): Report[] {
    const gaps = this.unprotected().map(({ group, reason, fix }): Report => {
      return { event: "UnprotectedGroup", group, text: `nodes of ${group} are NOT drained: ${reason}; ${fix}` };
    });
    if (gaps.length > 0 || this.#inventory.groups().some(({ group }) => this.#inventory.isOurs(group.name)))
      return gaps;
    const text = `no Auto Scaling group has both the tag ${this.#context.ownership.tag.key} and a lastcall lifecycle hook; tag each ASG ${ENROLL_TAG}=true`;
    return [{ event: "NoGroups", text }];
  }

  #tell(): void {
    const { clock, report } = this.#context;
    const nowMs = clock.now();
    const asking = this.#inventory.groups().flatMap((known) => (enrolledBy(known) ? known.group.name : []));
    const before = this.#tellAtMs;
    this.#tellAtMs = new Map();
    for (const gap of this.#gaps()) {
      const name = gap.group ?? "";
      const isAboutToClose = gap.group === undefined ? asking.length > 0 : asking.includes(name);
      const atMs = before.get(name) ?? nowMs + (isAboutToClose ? LOOK_EVERY_MS : 0);
      if (nowMs >= atMs) report(gap);
      this.#tellAtMs.set(name, nowMs >= atMs ? nowMs + REMIND_EVERY_MS : atMs);
    }
  }
}
