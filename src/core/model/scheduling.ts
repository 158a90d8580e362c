export interface Taint {
  key: string;
  value?: string | undefined;
  effect: string;
  timeAdded?: string | undefined;
}

export interface Toleration {
  key?: string | undefined;
  operator?: string | undefined;
  value?: string | undefined;
  effect?: string | undefined;
}

export interface Requirement {
  key: string;
  operator: string;
  values?: readonly string[] | undefined;
}

/** All of the requirements must hold. */
export type Selector = readonly Requirement[];

export interface Resources {
  cpuMillis: number;
  memoryBytes: number;
  pods: number;
  /** Ephemeral storage, huge pages and extended resources, by name. */
  others?: Readonly<Record<string, number>>;
}

/** What a resize in place can change. An amount that is not written is left out. */
export type Resizable = Partial<Pick<Resources, "cpuMillis" | "memoryBytes">>;

export interface ResizableParts {
  /** A pod-level request replaces the containers'. */
  pod: Resizable;
  /** By name, with the native sidecars. */
  containers: Readonly<Record<string, Resizable>>;
}

/** What the spec of a pod asks for now. */
export interface Resize extends ResizableParts {
  initPeak: Resources;
  overhead: Resources;
  /** The Vertical Pod Autoscaler sets its requests, whatever its template says. */
  isAutoscaled: boolean;
}

export interface HostPort {
  port: number;
  protocol: string;
  /** Undefined means every address. */
  address: string | undefined;
}

export interface AntiAffinityTerm {
  topologyKey: string;
  selector: Selector;
  namespaces: readonly string[];
  /** Selects more namespaces, by their labels. */
  namespaceSelector: Selector | undefined;
}

/** A topology spread constraint with `DoNotSchedule`. */
export interface SpreadConstraint {
  topologyKey: string;
  maxSkew: number;
  minDomains: number;
  /** With `matchLabelKeys` merged in. An empty one counts no pod. */
  selector: Selector;
  honorsAffinity: boolean;
  honorsTaints: boolean;
}

/** What the scheduler reads of a pod. The optional fields are left out of the many pods that have no use for them. */
export interface PodScheduling {
  tolerations: readonly Toleration[];
  /** A node must match one of these; empty means any node. */
  placement: readonly Selector[];
  /** What the scheduler counts against its node. */
  requests: Resources;
  /** Set if it may have been resized in place, so that its successor may ask for something else. */
  resize?: Resize;
  hostPorts?: readonly HostPort[];
  antiAffinity?: readonly AntiAffinityTerm[];
  spread?: readonly SpreadConstraint[];
  priority?: number;
  /** These two matter only to a quota. */
  priorityClass?: string;
  limits?: Resources;
  /** Claims that end with the pod, so that its successor gets new volumes. */
  ephemeralClaimNames?: readonly string[];
  /** Required pod affinity or a device claim, either of which can keep it off a node that passes every other rule. */
  hasOtherRules?: boolean;
  hasOtherScheduler?: boolean;
}
