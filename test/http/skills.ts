import { Injectable } from '@nestjs/common';
import { A2AMethod, type AgentContext, type AgentResponse, AgentSkill } from 'a2a-nest';
import { setImmediate } from 'node:timers/promises';

/** Skills that make each kind of traffic. A message picks one by `metadata.skillId`. */
@Injectable()
export class Skills {
  /** The context of every turn that has run. */
  readonly seen: AgentContext[] = [];
  private readonly waiting = new Map<string, () => void>();

  /** Lets a task of the `wait` skill go on. */
  release(taskId: string) {
    this.waiting.get(taskId)();
  }

  isWaiting(taskId: string) {
    return this.waiting.has(taskId);
  }

  @AgentSkill({ id: 'echo', description: 'Returns the parts that it gets', default: true })
  async echo(context: AgentContext, response: AgentResponse) {
    this.seen.push(context);
    await response.artifact({ parts: context.parts });
  }

  @AgentSkill({ id: 'spell', description: 'Streams its input, letter by letter' })
  async *spell(context: AgentContext) {
    for (const letter of context.textContent) yield letter;
  }

  @AgentSkill({ id: 'wait', description: 'Says a word, and another when it is released' })
  async *wait(context: AgentContext) {
    this.seen.push(context);
    const released = new Promise<void>((resolve) => {
      this.waiting.set(context.taskId, resolve);
      context.signal.addEventListener('abort', () => resolve());
    });
    yield 'before ';
    await released;
    yield 'after';
  }

  @AgentSkill({ id: 'ask', description: 'Asks for a name, then greets' })
  ask(context: AgentContext, response: AgentResponse) {
    if (context.textContent === 'hi') return response.inputRequired('Who are you?');
    return `Hello, ${context.textContent}`;
  }

  @AgentSkill({ id: 'flood', description: 'Streams as many blocks of 64 kB as it is told' })
  async *flood(context: AgentContext) {
    this.seen.push(context);
    for (let block = 0; block < Number(context.textContent); block++) {
      yield 'x'.repeat(64 * 1024);
      await setImmediate();
    }
  }

  @AgentSkill({ id: 'pong', description: 'Answers with a message', reply: 'message' })
  pong() {
    return 'pong';
  }

  @AgentSkill({ id: 'crash', description: 'Throws' })
  crash() {
    throw new Error('db password is x');
  }

  @A2AMethod('test/double')
  double(params: { value: number }) {
    return { value: params.value * 2 };
  }
}
