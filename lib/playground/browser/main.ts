import { AgentClient } from './agent-client.js';
import { byId, say } from './dom.js';
import { describeError } from './format.js';
import { FrameLog } from './frame-log.js';
import { PlaygroundPage } from './playground-page.js';

const base = location.origin + location.pathname.replace(/\/playground\/?$/i, '');
const frames = new FrameLog();
const client = new AgentClient(base, (request) => frames.add(request));

try {
  new PlaygroundPage(client, await client.publicCard(), frames);
} catch (error) {
  say(byId('notice', HTMLElement), `The agent's card could not be read: ${describeError(error)}`);
}
