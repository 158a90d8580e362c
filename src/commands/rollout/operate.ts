import { undoDrain } from "../../controller/drain/undo.ts";
import { marksPatch } from "../../core/marks/patch.ts";
import type { NodeView } from "../../core/model/cluster.ts";
import type { TemplateRef } from "../../core/model/fleet.ts";
import type { NodePatch } from "../../core/model/ports.ts";
import type { Operation, RolloutSnapshot } from "../../core/rollout/snapshot.ts";
import { ROLLOUT_TAG, stateFormat } from "../../core/rollout/state.ts";
import { templateOf } from "../../core/verdict/build.ts";
import { nodesByInstance } from "../session/groups.ts";
import type { Session } from "../session/session.ts";
import { itemsOf } from "../session/watch.ts";
import type { RolloutObserver } from "./observer.ts";

/** A patch that loses a race is planned again on the next look. */
async function patchNode(
  node: NodeView,
  patch: NodePatch,
  session: Session,
  { nodes }: RolloutObserver,
): Promise<void> {
  const patched = await session.cluster.patchNode(node, patch);
  const fresh = patched === "stale" ? await session.cluster.node(node.name) : patched;
  if (fresh?.uid === node.uid) nodes.update(fresh);
  else nodes.remove(node);
}

async function uncordon(
  node: NodeView,
  snapshot: RolloutSnapshot,
  session: Session,
  observer: RolloutObserver,
): Promise<void> {
  const all = nodesByInstance(itemsOf(observer.nodes));
  const group = snapshot.groups.find(({ members }) => members.some((member) => member.node === node))?.group;
  await undoDrain(node, group, (instanceId) => all.has(instanceId), session);
  await patchNode(node, marksPatch(node, { drain: null }) ?? {}, session, observer);
}

async function launchFrom(
  { groupName, spec, pins }: Extract<Operation, { kind: "launch-from" }>,
  { operations }: Session,
): Promise<void> {
  const versions = new Map<string | undefined, string>();
  for (const build of pins) {
    const template = templateOf(build);
    if (template && build.image) versions.set(template.id, await operations.addVersion(template, build.image));
  }
  const pinnedOf = (template: TemplateRef | undefined): TemplateRef | undefined =>
    template && { ...template, version: versions.get(template.id) ?? template.version };
  const overrides = spec.overrides.map((override) => ({ ...override, template: pinnedOf(override.template) }));
  await operations.launchFrom(groupName, { ...spec, template: pinnedOf(spec.template), overrides });
}

export function operate(
  operation: Operation,
  snapshot: RolloutSnapshot,
  session: Session,
  observer: RolloutObserver,
): Promise<unknown> {
  const { fleet, operations } = session;
  switch (operation.kind) {
    case "record": {
      const { groupName, state } = operation;
      return state
        ? fleet.tag(groupName, ROLLOUT_TAG, stateFormat.write(state))
        : operations.untag(groupName, ROLLOUT_TAG);
    }
    case "resize":
      return operations.resize(operation.groupName, operation.sizes);
    case "suspend":
      return fleet.suspend(operation.groupName, operation.process);
    case "resume":
      return fleet.resume(operation.groupName, operation.process);
    case "unprotect":
      return operations.unprotect(operation.groupName, operation.instanceIds);
    case "terminate":
      return fleet.terminate(operation.instanceId, operation.capacity);
    case "patch-nodes":
      return Promise.all(operation.patches.map(({ node, patch }) => patchNode(node, patch, session, observer)));
    case "uncordon":
      return Promise.all(operation.nodes.map((node) => uncordon(node, snapshot, session, observer)));
    case "start-refresh":
      return fleet.startRefresh(operation.groupName, operation.request);
    case "cancel-refresh":
      return fleet.cancelRefresh(operation.groupName, operation.atOnce ? "at-once" : undefined);
    case "roll-back-refresh":
      return operations.rollBackRefresh(operation.groupName);
    case "launch-from":
      return launchFrom(operation, session);
    default:
      return operation satisfies never;
  }
}
