import { startRelay } from '../support/tcp-relay.js';

/** A relay between one replica and the store at `target`, which notes what the replica sends. */
export async function startLink(target: string) {
  const url = new URL(target);
  let sent = '';
  let silencer: string | undefined;
  const relay = await startRelay(Number(url.port), (chunk, sender) => {
    if (sender === 'server') return silencer === undefined || !sent.includes(silencer);
    sent += chunk.toString('latin1');
    return true;
  });
  url.port = `${relay.port}`;
  return {
    ...relay,
    url: url.href,
    /** How often the server has been sent `text`. */
    timesSent: (text: string) => sent.split(text).length - 1,
    /** Makes each round trip `ms` longer. */
    lengthen(ms: number) {
      relay.lag(ms / 2, 'client');
      relay.lag(ms / 2, 'server');
    },
    /** Once the server has been sent `text`, it still gets everything, and all it says is lost. */
    loseAnswersFrom: (text: string) => void (silencer = text),
  };
}
