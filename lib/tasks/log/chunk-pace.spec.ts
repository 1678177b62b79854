import { ChunkPace } from './chunk-pace.js';

const TOKEN_MS = 1000 / 30;

/** A pace after some tasks have streamed for a second, to a store with this cost for a commit. */
function paceAfter(tasks: number, commitMs: number, periodMs = TOKEN_MS) {
  const pace = new ChunkPace();
  for (let now = 1000; now <= 2000; now += periodMs) {
    pace.stored(tasks, tasks * commitMs);
    for (let task = 0; task < tasks; task++) pace.streamed(now - periodMs, now);
  }
  return pace;
}

describe("a model's tokens", () => {
  it.each([
    ['one stream, on a store that is far away', 1, 50],
    ['fifty streams, on a store that is far away', 50, 5],
    ['a thousand streams, on a store in memory', 1000, 0.003],
  ])('are not held back with %s', (_, tasks, commitMs) => {
    expect(paceAfter(tasks, commitMs).holdMs(2000)).toBeLessThan(TOKEN_MS / 2);
  });

  it.each([TOKEN_MS, 4 * TOKEN_MS])(
    'are gathered by a thousand streams on a database, with a commit every %d ms',
    (periodMs) => {
      expect(paceAfter(1000, 0.02, periodMs).holdMs(2000)).toBeGreaterThan(3 * TOKEN_MS);
    },
  );

  it('never wait as long as 150 ms', () => {
    expect(paceAfter(20_000, 1).holdMs(2000)).toBeLessThan(150);
  });

  it('go at once again when the load has gone', () => {
    expect(paceAfter(1000, 0.02).holdMs(3000)).toBeLessThan(TOKEN_MS / 2);
  });
});
