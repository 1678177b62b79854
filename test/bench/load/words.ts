import type { Child } from '../child.js';
import { nowUs, word, WORD_INTERVAL_US } from '../processes/token.js';
import { JSON_RPC, message, rpc } from './wires.js';

/** How long after the request a model's first token is due. */
const FIRST_TOKEN_US = 200_000;

const TEXT = /"text":"([^"]*)"/g;

let seeds = 0;

/** Streams one answer at a model's pace, checks each token, and gives each one's delay in milliseconds. */
export async function readWords(server: Child, tokens: number): Promise<number[]> {
  const [seed, firstDueUs] = [seeds++, nowUs() + FIRST_TOKEN_US];
  const text = `${tokens} ${seed} ${firstDueUs}`;
  const request = rpc('SendStreamingMessage', {
    message: message({ text }, { metadata: { skillId: 'words' } }),
  });
  const delays: number[] = [];
  let [rest, last] = ['', ''];

  function take(chunk: string, now: number) {
    for (let at = 0; at < chunk.length;) {
      const expected = word(seed, delays.length);
      if (!chunk.startsWith(expected, at)) {
        throw new Error(
          `Token ${delays.length} is "${expected}", and came as "${chunk.slice(at)}".`,
        );
      }
      at += expected.length;
      delays.push((now - firstDueUs - delays.length * WORD_INTERVAL_US) / 1000);
    }
  }

  function scan(piece: string) {
    const now = nowUs();
    const events = (rest + piece).split('\n\n');
    rest = events.pop();
    for (last of events) {
      if (!last.includes('"artifactUpdate"')) continue;
      for (let match; (match = TEXT.exec(last));) take(match[1], now);
    }
  }

  const channel = JSON_RPC.open(server);
  await channel.call(request, scan).finally(() => channel.close());
  if (delays.length === tokens && JSON_RPC.completed.test(last)) return delays;
  throw new Error(
    `The stream ended after ${delays.length} of ${tokens} tokens, with: ${last}${rest}`,
  );
}
