import { SECOND } from "./clock.ts";
import type { ApiServer } from "./cluster.ts";

const DETACH_MS = 10 * SECOND;

export const volumeOf = (claimName: string) => `volume-${claimName}`;

/** A pod's volumes attach when it is bound, and detach some time after it has gone. */
export function attachVolumes(api: ApiServer) {
  // By pod uid, since a StatefulSet's next pod has the same volume.
  const attached = new Map<string, string[]>();
  api.pods.listeners.add(({ before, after }) => {
    if (after?.nodeName && !before?.nodeName) {
      const { nodeName } = after;
      const attach = (claimName: string) => api.attachments.create({ nodeName, volumeName: volumeOf(claimName) }).uid;
      attached.set(after.uid, after.claimNames.map(attach));
    }
    if (before === undefined || after !== undefined) return;
    for (const uid of attached.get(before.uid) ?? []) api.later(DETACH_MS, () => api.attachments.remove(uid));
  });
}
