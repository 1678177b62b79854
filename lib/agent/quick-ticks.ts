import { executionAsyncResource } from 'node:async_hooks';

const kept: object[] = [];

/**
 * Keeps one of Node's tick objects alive. If a full garbage collection finds none, as in an idle
 * server, V8 forgets their shape, and `process.nextTick` is several times slower from then on. A
 * request makes about ten such calls (benchmark: get/small).
 */
export function keepTicksQuick(): void {
  process.nextTick(() => (kept[0] ??= executionAsyncResource()));
}
