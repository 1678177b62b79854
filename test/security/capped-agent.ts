import { once } from 'node:events';
import { spawnScript } from '../support/spawn-script.js';

/** Starts the agent with default options under a heap cap of 256 MB, of which its host holds some. */
export async function startCappedAgent(hostMegabytes = 0) {
  const script = spawnScript('test/security/default-agent.ts', {
    args: [`${hostMegabytes}`],
    nodeArgs: ['--max-old-space-size=256', '--expose-gc'],
  });
  const [, url] = await script.waitFor(/Listening on (\S+)\n/);
  /** Its memory use after a full collection. */
  const memory = async (): Promise<NodeJS.MemoryUsage> => {
    script.child.send('memory');
    return (await once(script.child, 'message'))[0];
  };
  return { ...script, url, memory };
}
