/** What the commands need beyond the controller's ports. */
import type { GroupListing } from "./fleet.ts";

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
  deleteHook(groupName: string, hookName: string): Promise<void>;
  setRetention(groupName: string, retains: boolean): Promise<void>;
}
