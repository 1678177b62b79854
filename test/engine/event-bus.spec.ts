import { Injectable } from '@nestjs/common';
import { A2AEventBus, TaskState } from 'a2a-nest';
import { firstValueFrom, map, take, toArray } from 'rxjs';
import { artifactText, skill } from '../support/skills.js';
import { startAgent, until } from '../support/start-agent.js';

const handler = ({ textContent }, response) => {
  if (textContent === 'throw') throw new Error('broken');
  return textContent === 'ask' ? response.inputRequired('Which?') : textContent;
};

describe('A2AEventBus', () => {
  it('tells what the agent does, in order', async () => {
    const heard = [];
    @Injectable()
    class Listener {
      constructor(private readonly bus: A2AEventBus) {}
      onApplicationBootstrap() {
        this.bus.on('*', (event) => heard.push(event));
      }
    }
    const agent = await startAgent({ providers: [skill(handler), Listener] });
    const { id, contextId } = await agent.send('ask');
    await agent.send('throw', { taskId: id });
    await agent.close();
    expect(heard.map(({ type, status }) => status?.state ?? type)).toEqual([
      'agent.start',
      'message.received',
      TaskState.Submitted,
      TaskState.Working,
      'message.sent',
      TaskState.InputRequired,
      'message.received',
      TaskState.Working,
      'message.failed',
      'message.sent',
      TaskState.Failed,
      'agent.stop',
    ]);
    expect(heard[8]).toMatchObject({
      taskId: id,
      contextId,
      skillId: 'test',
      error: new Error('broken'),
    });
  });

  it('follows one task, and stops when told to', async () => {
    const agent = await startAgent({ providers: [skill(handler)] });
    const bus = agent.app.get(A2AEventBus);
    const artifacts = jest.fn();
    const stop = bus.on('task.artifact', artifacts);
    const { id } = await agent.send('ask');
    const types = firstValueFrom(
      bus.forTask(id).pipe(
        map(({ type }) => type),
        take(4),
        toArray(),
      ),
    );
    await agent.send('other');
    stop();
    await agent.send('mine', { taskId: id });
    expect(await types).toEqual([
      'message.received',
      'task.status',
      'task.artifact',
      'task.status',
    ]);
    expect(artifacts).toHaveBeenCalledTimes(1);
  });

  it('lets no listener harm a task', async () => {
    const agent = await startAgent({ providers: [skill(handler)] });
    const bus = agent.app.get(A2AEventBus);
    const thrower = (name) => () => {
      throw new Error(`thrown by ${name}`);
    };
    bus.on('task.artifact', ({ artifact }) => (artifact.parts[0].text = 'changed'));
    bus.on('*', thrower('on'));
    bus.on('*', () => Promise.reject(new Error('thrown by async')));
    bus.events$.subscribe(thrower('subscribe'));
    bus.events$.pipe(map((event) => event)).subscribe({ next: thrower('piped') });
    bus.events$.pipe(map(thrower('operator'))).subscribe();
    expect(artifactText(await agent.send('intact'))).toBe('intact');
    for (const name of ['on', 'async', 'subscribe', 'piped', 'operator']) {
      await until(() => agent.logs.join().includes(`thrown by ${name}`));
    }
  });
});
