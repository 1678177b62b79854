import { Injectable } from '@nestjs/common';
import { type AgentContext, type AgentResponse, AgentSkill, type Part } from 'a2a-nest';
import { setTimeout as delay } from 'node:timers/promises';

const FILE = { filename: 'output.txt', mediaType: 'text/plain' };

/** The part that a scenario's artifact holds. A prefix comes before the shorter ones that it has. */
const ARTIFACTS: [prefix: string, part: Part][] = [
  ['tck-artifact-text', { text: 'Generated text content' }],
  ['tck-artifact-file-url', { url: 'http://127.0.0.1:41999/output.txt', ...FILE }],
  ['tck-artifact-file', { raw: Buffer.from('Generated file content').toString('base64'), ...FILE }],
  ['tck-artifact-data', { data: { key: 'value', count: 42 } }],
  ['tck-stream-001', { text: 'Streamed content' }],
  ['tck-stream-003', { text: 'Streamed content' }],
  ['tck-stream-ordering-001', { text: 'Streamed content' }],
];

/** The kit names its scenario at the start of each `messageId`. */
export function pickSkill({ message }: AgentContext): string {
  return message.messageId.startsWith('tck-message-response') ? 'message' : 'task';
}

@Injectable()
export class ScenarioSkills {
  @AgentSkill({ id: 'message', description: 'Answers with a direct message', reply: 'message' })
  message(): string {
    return 'Direct message response';
  }

  @AgentSkill({ id: 'task', description: 'Plays a scenario as a task', whileRunning: 'queue' })
  async task({ message, signal }: AgentContext, response: AgentResponse): Promise<void> {
    const is = (prefix: string) => message.messageId.startsWith(prefix);
    if (is('tck-input-required')) return response.inputRequired('More input, please');
    if (is('test-resubscribe-message-id')) await delay(4500, undefined, { signal });
    else if (!is('tck-')) {
      await delay(1000, undefined, { signal });
      return response.inputRequired('More input, please');
    }
    const [, part] = ARTIFACTS.find(([prefix]) => is(prefix)) ?? [];
    if (part) await response.artifact({ parts: [part] });
    return response.done('Done');
  }
}

/** A skill that is not public gives the agent an extended card. */
@Injectable()
export class HiddenSkill {
  @AgentSkill({ id: 'hidden', description: 'Appears on the extended card only', public: false })
  hidden(): string {
    return 'Found';
  }
}
