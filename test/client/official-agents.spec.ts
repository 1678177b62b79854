import { setImmediate as tick } from 'node:timers/promises';
import { A2AError, TaskState } from 'a2a-nest';
import { RemoteAgent } from 'a2a-nest/client';
import { filter, firstValueFrom, lastValueFrom, toArray } from 'rxjs';
import { collect, gate } from '../support/start-agent.js';
import { OFFICIAL, startOfficial } from './official-agents.js';
import { lastState, numbers, startProxy, streamedText } from './servers.js';

// The official servers log each refusal.
beforeAll(() => {
  for (const level of ['error', 'warn']) jest.spyOn(console, level).mockImplementation(() => {});
});

describe.each(OFFICIAL)('with an official $version server over $binding', (server) => {
  const connect = async (script, { proxy, streaming, ...options } = {}) => {
    const { url } = await startOfficial({ ...server, proxy, streaming }, script);
    return new RemoteAgent('official', { url, ...options });
  };

  const echo = ({ text, open, status, chunk }) => {
    open();
    status('working', 'Thinking');
    chunk('You said ', false);
    chunk(text, true);
    status('completed');
  };

  const askCity = ({ text, task, open, status, chunk }) => {
    open();
    if (!task) {
      chunk('Looking. ', false, 'first');
      return status('input-required', 'Which city?');
    }
    status('working');
    chunk('Sunny ', false);
    chunk(`in ${text}`, true);
    status('completed');
  };

  it('sends a text and gives the task in plain types', async () => {
    const agent = await connect(echo);
    const reply = await agent.send('héllo 🌍');
    expect(reply).toMatchObject({
      state: TaskState.Completed,
      text: 'You said héllo 🌍',
      data: null,
    });
    expect(reply.task.artifacts).toEqual([
      { artifactId: 'out', parts: [{ text: 'You said ' }, { text: 'héllo 🌍' }] },
    ]);
    expect((await agent.getTask(reply.task.id)).artifacts).toEqual(reply.task.artifacts);
  });

  it('gives a direct message, sent or streamed', async () => {
    const agent = await connect(({ message }) => message('Hi'));
    expect(await agent.send('hello')).toMatchObject({
      text: 'Hi',
      message: { role: 'ROLE_AGENT' },
    });
    expect(await collect(agent.stream('hello'))).toMatchObject([
      { message: { parts: [{ text: 'Hi' }] } },
    ]);
  });

  it('streams the same events to an iterator and to a subscriber', async () => {
    const stream = (await connect(echo)).stream('hi');
    const expected = [
      { task: { status: { state: TaskState.Submitted } } },
      {
        statusUpdate: {
          status: { state: TaskState.Working, message: { parts: [{ text: 'Thinking' }] } },
        },
      },
      {
        artifactUpdate: {
          taskId: expect.any(String),
          artifact: { parts: [{ text: 'You said ' }] },
        },
      },
      { artifactUpdate: { append: true, artifact: { parts: [{ text: 'hi' }] } } },
      { statusUpdate: { status: { state: TaskState.Completed } } },
    ];
    expect(await collect(stream)).toMatchObject(expected);
    expect(await lastValueFrom(stream.pipe(toArray()))).toMatchObject(expected);
  });

  it('answers a question', async () => {
    const agent = await connect(askCity);
    const question = await agent.send('Weather?');
    expect(question).toMatchObject({ state: TaskState.InputRequired, text: 'Which city?' });
    const events = await collect(agent.stream('Oslo', { taskId: question.task.id }));
    expect(streamedText(events.filter((event) => !event.task))).toBe('Sunny in Oslo');
    expect(lastState(events)).toBe(TaskState.Completed);
  });

  it('cancels a task, and its subscriber hears of it', async () => {
    const end = gate();
    const agent = await connect(async ({ open, status }) => {
      open();
      status('working');
      await end.opened;
    });
    const { task } = await firstValueFrom(agent.stream('go').pipe(filter((event) => event.task)));
    const events = [];
    for await (const event of agent.subscribe(task.id)) {
      if (events.push(event) > 1) continue;
      expect((await agent.cancelTask(task.id)).status.state).toBe(TaskState.Canceled);
    }
    expect(lastState(events)).toBe(TaskState.Canceled);
    end.open();
  });

  it('gives a subscriber to a finished task its snapshot', async () => {
    const agent = await connect(echo);
    const { task } = await agent.send('hi');
    const events = await collect(agent.subscribe(task.id));
    expect(events).toHaveLength(1);
    expect(streamedText(events)).toBe('You said hi');
  });

  it('throws refusals as A2AError', async () => {
    const agent = await connect(echo);
    for (const call of [() => agent.getTask('none'), () => collect(agent.subscribe('none'))]) {
      const error = await call().catch((thrown) => thrown);
      expect(error).toBeInstanceOf(A2AError);
      // The CommonJS build of the 0.3 server sends every refusal as an internal error.
      expect(error.reason).toBe(server.version === '1.0' ? 'TASK_NOT_FOUND' : 'INTERNAL_ERROR');
    }
  });

  it('lists tasks where the version can', async () => {
    const agent = await connect(echo);
    const { task } = await agent.send('hi');
    expect(
      await agent.listTasks({ contextId: task.contextId }).catch((error) => error),
    ).toMatchObject(
      server.version === '1.0'
        ? { tasks: [{ id: task.id }], totalSize: 1, nextPageToken: '' }
        : { reason: 'UNSUPPORTED_OPERATION' },
    );
  });

  it('gives the card in the 1.0 shape', async () => {
    expect(await (await connect(echo)).getCard()).toMatchObject({
      name: 'Official',
      capabilities: { streaming: true },
      supportedInterfaces: [{ protocolBinding: server.binding }],
    });
  });

  it('reads an event above 4 MiB', async () => {
    const large = 'x'.repeat(5 * 1024 * 1024);
    const agent = await connect(({ open, chunk, status }) => {
      open();
      chunk(large, false);
      status('completed');
    });
    expect(streamedText(await collect(agent.stream('go'))) === large).toBe(true);
  });

  it('follows a task of an agent that does not stream', async () => {
    const end = gate();
    const agent = await connect(
      async ({ open, chunk, status }) => {
        open();
        chunk('one ', false);
        await end.opened;
        chunk('two', true);
        status('completed');
      },
      { streaming: false },
    );
    const events = [];
    for await (const event of agent.stream('go')) {
      events.push(event);
      if (streamedText(events)) end.open();
    }
    expect(streamedText(events)).toBe('one two');
    expect(lastState(events)).toBe(TaskState.Completed);
  });

  describe('when the stream drops', () => {
    it('delivers every chunk once while the agent keeps producing', async () => {
      const proxy = await startProxy({ cuts: [4] });
      const chunks = [];
      let read = 0;
      const agent = await connect(
        async ({ open, chunk, status }) => {
          open();
          status('working');
          // It goes on until the reader has heard more than the cut stream carried.
          while (read < 6) {
            chunks.push(`${chunks.length},`);
            chunk(chunks.at(-1), chunks.length > 1);
            await new Promise((resolve) => setTimeout(resolve, 2));
          }
          status('completed');
        },
        { proxy },
      );
      const events = [];
      for await (const event of agent.stream('go')) read = events.push(event);
      expect(proxy.dropped).toBe(1);
      expect(streamedText(events)).toBe(chunks.join(''));
      expect(events.filter((event) => event.task)).toHaveLength(1);
      expect(events.at(-2).artifactUpdate.lastChunk).toBe(true);
      expect(lastState(events)).toBe(TaskState.Completed);
    });

    it('delivers the rest, progress included, of a task that has finished since', async () => {
      const proxy = await startProxy({ cuts: [3] });
      const agent = await connect(
        async ({ open, chunk, status }) => {
          open();
          status('working', 'Starting');
          for (const [index, text] of numbers(30).entries()) chunk(text, index > 0);
          await tick();
          status('working', 'Nearly there');
          status('completed', 'Done');
        },
        { proxy },
      );
      const events = await collect(agent.stream('go'));
      expect(proxy.dropped).toBe(1);
      expect(streamedText(events)).toBe(numbers(30).join(''));
      const said = events.flatMap(
        (event) => event.statusUpdate?.status.message?.parts[0].text ?? [],
      );
      expect(said).toEqual(['Starting', 'Nearly there', 'Done']);
    });

    it("does not repeat an earlier turn's output, or stop at the question that was answered", async () => {
      const proxy = await startProxy({ cuts: [1] });
      const agent = await connect(askCity, { proxy });
      const { task } = await agent.send('Weather?');
      const events = await collect(agent.stream('Oslo', { taskId: task.id }));
      expect(proxy.dropped).toBe(1);
      expect(streamedText(events.filter((event) => !event.task))).toBe('Sunny in Oslo');
      expect(lastState(events)).toBe(TaskState.Completed);
    });
  });
});
