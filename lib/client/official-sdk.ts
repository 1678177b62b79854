async function load() {
  const [core, client, legacy, legacyClient] = await Promise.all([
    import('@a2a-js/sdk'),
    import('@a2a-js/sdk/client'),
    import('@a2a-js/sdk/compat/v0_3'),
    import('@a2a-js/sdk/compat/v0_3/client'),
  ]);
  return { core, client, legacy, legacyClient };
}

/** The parts of `@a2a-js/sdk` that the client is built on. */
export type OfficialSdk = Awaited<ReturnType<typeof load>>;

let loading: Promise<OfficialSdk> | undefined;

/**
 * Loads the SDK at the first call. It brings in `jose`, which a CommonJS jest cannot load, and a
 * test that only boots the app or mocks its agents should not need to.
 */
export function officialSdk(): Promise<OfficialSdk> {
  return (loading ??= load());
}
