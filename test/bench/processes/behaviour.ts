// What the agent does, whichever library serves it.
import { EventEmitter, once } from 'node:events';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { nowUs, token, word, WORD_INTERVAL_US } from './token.js';

/** The text that makes the agent pause for input. */
export const ASK = 'ask';

const gate = new EventEmitter().setMaxListeners(0);

/** Lets every `held` stream begin. */
export function release(): void {
  gate.emit('open');
}

async function* chunks(count: number) {
  for (let index = 0; index < count; index++) {
    await setImmediate();
    yield token(index, nowUs());
  }
}

// A token carries the time it was due, so that a server which falls behind cannot hide it.
async function* paced(count: number, intervalMs: number) {
  const start = nowUs();
  for (let index = 0; index < count; index++) {
    const due = start + (index + 1) * intervalMs * 1000;
    await setTimeout(Math.max(1, Math.ceil((due - nowUs()) / 1000)));
    yield token(index, due);
  }
}

/** A model's answer. The caller says when its first token is due, and so knows each one's delay. */
export async function* words(count: number, seed: number, firstDueUs: number) {
  for (let index = 0; index < count; index++) {
    const due = firstDueUs + index * WORD_INTERVAL_US;
    await setTimeout(Math.max(1, Math.ceil((due - nowUs()) / 1000)));
    yield word(seed, index);
  }
}

async function* held(opened: Promise<unknown>, count: number, intervalMs: number) {
  await opened;
  yield* intervalMs ? paced(count, intervalMs) : chunks(count);
}

/** The answer to `chunks N`, `paced N MS`, `held N MS`, `whole N` or `bytes N`. All else is echoed. */
export function answer(text: string): string | AsyncIterable<string> {
  const [command, size, intervalMs] = text.split(' ');
  switch (command) {
    case 'chunks':
      return chunks(Number(size));
    case 'paced':
      return paced(Number(size), Number(intervalMs));
    case 'held':
      return held(once(gate, 'open'), Number(size), Number(intervalMs));
    case 'whole':
      return Array.from({ length: Number(size) }, (_, index) => token(index, nowUs())).join('');
    case 'bytes':
      return 'x'.repeat(Number(size));
    default:
      return `echo ${text}`;
  }
}
