import { setImmediate } from 'node:timers/promises';
import { overloaded } from '../protocol/errors.js';
import type { TaskLog } from './log/task-log.js';
import { Pacer } from './pacer.js';
import { Turnstile } from './turnstile.js';

const MB = 1024 * 1024;
const noRoom = overloaded('limits.maxMemoryBytes', 'No room');
const newPacer = (budget: number) => new Pacer(budget, new Turnstile(() => Infinity));

/** Passes a burst of tasks of one size, and tells how many were open as each one opened. */
function burst(pacer: Pacer, count: number, memoryBytes: number): Promise<number[]> {
  let open = 0;
  const operation = async () => {
    const together = ++open;
    await setImmediate();
    pacer.weigh({ memoryBytes } as TaskLog);
    open--;
    return together;
  };
  return Promise.all(Array.from({ length: count }, () => pacer.pass(operation)));
}

it('opens fewer tasks at once when they prove large, and more again after them', async () => {
  const pacer = newPacer(64 * MB);
  expect(Math.max(...(await burst(pacer, 100, 2 * MB)).slice(32))).toBe(2);
  expect(Math.max(...(await burst(pacer, 200, 5000)))).toBe(32);
});

it('goes on with tasks that outweigh its part of the budget, one at a time', async () => {
  expect(await burst(newPacer(MB), 3, MB / 2)).toEqual([1, 1, 1]);
});

it('gives up on an operation that has no room even alone, and serves the next', async () => {
  const pacer = newPacer(64 * MB);
  const refused = jest.fn(() => Promise.reject(noRoom));
  await expect(pacer.insist(refused)).rejects.toBe(noRoom);
  expect(refused).toHaveBeenCalledTimes(2);
  expect(await burst(pacer, 3, 5000)).toEqual([1, 2, 3]);
});
