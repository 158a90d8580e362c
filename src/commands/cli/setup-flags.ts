import { CHANGE_FLAGS, SITE_FLAGS } from "./common-flags.ts";
import { optional, toggle, type ValuesOf } from "./flags.ts";
import * as values from "./values.ts";

export const ENROLL_FLAGS = {
  launchHook: toggle("also hold each new instance until its Node is Ready"),
  retain: toggle("keep an instance whose drain misses its deadline, instead of deleting its pods"),
  remove: toggle("undo what enroll did"),
  roleArn: optional(
    "ARN",
    values.roleArn,
    "the role with which hooks send to the queue (default: that of another group's hook)",
  ),
  ...CHANGE_FLAGS,
  ...SITE_FLAGS,
};

export const DOCTOR_FLAGS = {
  controllerUser: optional(
    "USER",
    values.nonEmpty,
    "whose RBAC to check (default: the leading pod's service account, else your own)",
  ),
  ...SITE_FLAGS,
};

export type EnrollFlags = ValuesOf<typeof ENROLL_FLAGS>;
export type DoctorFlags = ValuesOf<typeof DOCTOR_FLAGS>;
