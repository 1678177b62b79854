import { setTimeout as sleep } from 'node:timers/promises';

/** Waits until `condition` gives something, and returns that. */
export async function until(condition, timeoutMs = 20_000) {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(5)) {
    const value = await condition();
    if (value) return value;
  }
  throw new Error(`Never became true: ${condition}`);
}
