/** The URIs of the extensions that the module itself declares on a card. */
export const ExtensionUri = {
  /** SSE events are numbered, and a subscription honours `Last-Event-ID`. */
  ResumableStreams: 'urn:a2a-nest:extension:resumable-streams:v1',
  /**
   * `params.skills` maps a skill id to the JSON Schema of its data input. A question that wants
   * data has the schema in its message's `metadata`, under this URI, as `{ schema }`.
   */
  InputSchemas: 'urn:a2a-nest:extension:input-schemas:v1',
  /** `params` holds the agent's DID and what else the `identity` option publishes. */
  Identity: 'urn:a2a-nest:extension:identity:v1',
} as const;
