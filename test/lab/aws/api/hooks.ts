import type * as AS from "@aws-sdk/client-auto-scaling";
import { validate } from "../errors.ts";
import { capSeconds, deleteHook, putHook } from "../model/hooks.ts";
import type { Result, Transition } from "../model/types.ts";
import type { World } from "../model/world.ts";
import { limitIds } from "./paging.ts";

function findAction(world: World, input: AS.RecordLifecycleActionHeartbeatType) {
  const {
    AutoScalingGroupName: groupName,
    LifecycleHookName: hookName = "",
    LifecycleActionToken: token,
    InstanceId: id,
  } = input;
  validate(token || id, "Either LifecycleActionToken or InstanceId must be specified");
  validate(!token || token.length === 36, "Value at 'lifecycleActionToken' must have a length of 36");
  if (world.switches.wrongNameError === "notFound") {
    validate(
      world.group(groupName).hooks.has(hookName),
      `No Lifecycle Hook found with name '${hookName}' for group '${groupName}'`,
    );
  }
  const byToken = token && (!id || world.switches.identifierThatWins === "token");
  const action = byToken ? world.actionsByToken.get(token) : world.instances.get(id ?? "")?.actions.get(hookName);
  validate(
    action && action.groupName === groupName && action.hookName === hookName,
    `No active Lifecycle Action found with ${byToken ? `token ${token}` : `instance ID ${id}`}`,
  );
  return action;
}

export const hookActions = {
  PutLifecycleHook(world: World, input: AS.PutLifecycleHookType) {
    putHook(world, world.group(input.AutoScalingGroupName), {
      name: input.LifecycleHookName ?? "",
      transition: input.LifecycleTransition as Transition,
      timeoutSeconds: input.HeartbeatTimeout,
      defaultResult: input.DefaultResult as Result,
      targetArn: input.NotificationTargetARN,
      roleArn: input.RoleARN,
      metadata: input.NotificationMetadata,
    });
  },

  DeleteLifecycleHook(world: World, input: AS.DeleteLifecycleHookType) {
    deleteHook(world.group(input.AutoScalingGroupName), input.LifecycleHookName ?? "");
  },

  DescribeLifecycleHooks(
    world: World,
    { AutoScalingGroupName, LifecycleHookNames: names }: AS.DescribeLifecycleHooksType,
  ) {
    limitIds("hook names", names, 50);
    const hooks = [...world.group(AutoScalingGroupName).hooks.values()];
    return {
      LifecycleHooks: hooks
        .filter((hook) => !names?.length || names.includes(hook.name))
        .map((hook) => ({
          AutoScalingGroupName,
          LifecycleHookName: hook.name,
          LifecycleTransition: hook.transition,
          // The wire carries whole seconds, and a test's hook may be shorter than one.
          HeartbeatTimeout: Math.ceil(hook.timeoutSeconds),
          GlobalTimeout: Math.ceil(capSeconds(hook)),
          DefaultResult: hook.defaultResult,
          NotificationTargetARN: hook.targetArn || undefined,
          RoleARN: hook.roleArn,
          NotificationMetadata: hook.metadata,
        })),
    };
  },

  RecordLifecycleActionHeartbeat(world: World, input: AS.RecordLifecycleActionHeartbeatType) {
    findAction(world, input).heartbeat();
  },

  CompleteLifecycleAction(world: World, input: AS.CompleteLifecycleActionType) {
    const result = input.LifecycleActionResult;
    validate(result === "CONTINUE" || result === "ABANDON", "LifecycleActionResult must be CONTINUE or ABANDON");
    findAction(world, input).close("completed", result);
  },
};
