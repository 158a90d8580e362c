/** What the commands need beyond the controller's ports. */
import type { GroupListing, LaunchSpec, TemplateRef } from "./fleet.ts";

export interface Sizes {
  min?: number;
  max?: number;
  desired?: number;
}

export interface Operations {
  groupNames(): Promise<string[]>;
  /** With their instances. Unknown names are left out. */
  listings(names: readonly string[]): Promise<GroupListing[]>;
  resize(groupName: string, sizes: Sizes): Promise<void>;
  untag(groupName: string, key: string): Promise<void>;

  unprotect(groupName: string, instanceIds: readonly string[]): Promise<void>;
  rollBackRefresh(groupName: string): Promise<void>;
  /** Has the group launch from these templates, or this launch configuration. All else about it stays. */
  launchFrom(groupName: string, spec: LaunchSpec): Promise<void>;
  /** Copies a version of a launch template with another AMI, and returns the copy's number. */
  addVersion(template: TemplateRef, imageId: string): Promise<string>;
  deleteHook(groupName: string, hookName: string): Promise<void>;
  setRetention(groupName: string, retains: boolean): Promise<void>;
}
