/** A verifiable identity for the agent. */
export interface IdentityOptions {
  did?: string;
}
