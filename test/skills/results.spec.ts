import { EventEmitter, on } from 'node:events';
import { PassThrough, Readable } from 'node:stream';
import { BadRequestException, InternalServerErrorException, StreamableFile } from '@nestjs/common';
import { A2AError, AgentError, ExtensionUri, TaskState } from 'a2a-nest';
import { Exclude } from 'class-transformer';
import { interval, map, Observable, of, take } from 'rxjs';
import { z } from 'zod';
import { artifactText, chunksOf, skill, statesOf, statusText } from '../support/skills.js';
import { collect, gate, message, startAgent, until } from '../support/start-agent.js';

let behave;
let agent;
beforeAll(async () => {
  const handler = (context, response) => behave(context, response);
  agent = await startAgent({
    providers: [
      skill(handler, { default: true }),
      skill(handler, { id: 'direct', reply: 'message' }),
    ],
  });
});
const run = (handler) => ((behave = handler), agent.send('go'));
const partsOf = async (handler) => (await run(handler)).artifacts?.map(({ parts }) => parts);
const direct = (handler) => {
  behave = handler;
  return agent.rpc('SendMessage', { message: message('go', { metadata: { skill: 'direct' } }) });
};

class Account {
  name = 'ann';
  @Exclude() password = 'hunter2';
}
class Document extends Account {
  toJSON() {
    return { ...this, at: new Date(0) };
  }
}

describe('what a skill returns', () => {
  const octets = 'application/octet-stream';
  it.each([
    ['a string', 'hi', [{ text: 'hi' }]],
    [
      'an object',
      { at: new Date(0), gone: undefined },
      [{ data: { at: '1970-01-01T00:00:00.000Z' } }],
    ],
    ['an array', [1, 2], [{ data: [1, 2] }]],
    ['a number', 0, [{ data: 0 }]],
    ['a Buffer', Buffer.from('hi'), [{ raw: 'aGk=', mediaType: octets }]],
    ['an instance', new Account(), [{ data: { name: 'ann' } }]],
    ['a nested instance', { all: [new Account()] }, [{ data: { all: [{ name: 'ann' }] } }]],
    [
      'one with toJSON',
      new Document(),
      [{ data: { name: 'ann', at: '1970-01-01T00:00:00.000Z' } }],
    ],
    ['an Observable', of('a', 'b', { n: 1 }), [{ text: 'ab' }, { data: { n: 1 } }]],
    [
      'a generator',
      (function* () {
        yield* ['a', '', 'b'];
      })(),
      [{ text: 'ab' }],
    ],
    ['a Readable', Readable.from(['a', 'b']), [{ text: 'ab' }]],
  ])('becomes an artifact: %s', async (_kind, value, parts) => {
    expect(await partsOf(() => value)).toEqual([parts]);
  });

  it('names a StreamableFile by its disposition', async () => {
    const disposition = 'attachment; filename="r.csv"; filename*=UTF-8\'\'r%C3%A9.csv';
    const file = new StreamableFile(Readable.from(['a,', 'b']), { type: 'text/csv', disposition });
    expect(await partsOf(() => file)).toEqual([
      [{ raw: 'YSxi', filename: 'ré.csv', mediaType: 'text/csv' }],
    ]);
  });

  it('makes no artifact of nothing, or of no chunks', async () => {
    expect(await partsOf(() => null)).toBeUndefined();
    expect(await partsOf(() => of())).toBeUndefined();
  });

  it('holds no chunk back', async () => {
    const go = gate();
    behave = async function* () {
      yield 'first';
      await go;
    };
    for await (const event of agent.stream('SendStreamingMessage', { message: message('go') })) {
      if (chunksOf([event]).includes('first')) go.open();
      if (event.statusUpdate?.status.state === TaskState.Completed) return;
    }
    throw new Error('The stream ended early');
  });

  it('closes the streamed artifact when the skill pauses', async () => {
    behave = async function* (_context, response) {
      yield 'Well';
      await response.inputRequired('Which?');
      yield 'dropped';
    };
    const events = await collect(agent.stream('SendStreamingMessage', { message: message('go') }));
    expect(chunksOf(events)).toEqual(['Well']);
    expect(events.at(-2).artifactUpdate.lastChunk).toBe(true);
    expect(statesOf(events).at(-1)).toBe('input-required');
  });

  it('stops a generator and unsubscribes an Observable on a cancel', async () => {
    const stopped = [];
    const sources = [
      async function* () {
        try {
          for (;;) yield await new Promise((resolve) => setTimeout(resolve, 1, '.'));
        } finally {
          stopped.push('generator');
        }
      },
      () => new Observable(() => () => stopped.push('observable')),
    ];
    for (behave of sources) {
      const configuration = { returnImmediately: true };
      const { task } = await agent.call('SendMessage', { message: message('go'), configuration });
      await agent.call('CancelTask', { id: task.id });
    }
    await until(() => stopped.length === 2);
    expect(stopped.sort()).toEqual(['generator', 'observable']);
  });
});

describe('AgentResponse', () => {
  it('keeps the order of calls that are not awaited', async () => {
    behave = (_context, response) => {
      response.working('one');
      response.artifact({ artifactId: 'a', name: 'Notes', parts: [{ text: '1' }] });
      response.artifact({ artifactId: 'b', parts: [{ text: 'x' }] });
      response.artifact({ artifactId: 'a', parts: [{ text: '2' }] }, { append: true });
      response.artifact({ artifactId: 'b', parts: [{ text: 'y' }] });
      response.done('two');
      response.fail('too late');
    };
    const events = await collect(agent.stream('SendStreamingMessage', { message: message('go') }));
    expect(statesOf(events)).toEqual(['submitted', 'working', 'working', 'completed']);
    const task = await agent.call('GetTask', { id: events[0].task.id });
    expect([artifactText(task), task.artifacts[0].name, statusText(task)]).toEqual([
      '12|y',
      'Notes',
      'two',
    ]);
    expect(task.history.map(({ parts }) => parts[0].text)).toEqual(['go', 'two']);
  });

  it.each([
    ['done', TaskState.Completed],
    ['message', TaskState.Completed],
    ['fail', TaskState.Failed],
    ['reject', TaskState.Rejected],
    ['canceled', TaskState.Canceled],
    ['inputRequired', TaskState.InputRequired],
    ['authRequired', TaskState.AuthRequired],
  ])('%s() ends the turn', async (method, state) => {
    let finished;
    const task = await run(async (_context, response) => {
      await response[method]('why');
      finished = response.isFinished;
      return 'dropped';
    });
    expect([task.status.state, statusText(task), task.artifacts, finished]).toEqual([
      state,
      'why',
      undefined,
      true,
    ]);
    expect(task.status.message).toMatchObject({ role: 'ROLE_AGENT', taskId: task.id });
  });

  it('says what a question wants', async () => {
    const schema = z.object({ seat: z.string() });
    const task = await run((_context, response) => response.inputRequired('Seat?', { schema }));
    expect(task.status.message.metadata[ExtensionUri.InputSchemas].schema.required).toEqual([
      'seat',
    ]);
  });

  it('stores output as it was when it was given, and the message as it came', async () => {
    const task = await run((context, response) => {
      const data = { n: 1 };
      response.data(data);
      data.n = 2;
      context.parts[0].text = 'changed';
    });
    expect([task.artifacts[0].parts[0].data, task.history[0].parts]).toEqual([
      { n: 1 },
      [{ text: 'go' }],
    ]);
  });

  const circular = {};
  circular.self = circular;
  it.each([
    ['no parts', (response) => response.artifact({ parts: [] })],
    ['text that is a number', (response) => response.text(7)],
    ['circular data', (response) => response.data(circular)],
    [
      'the state submitted',
      (response) => response.emitStatusUpdate({ status: { state: TaskState.Submitted } }),
    ],
  ])('fails the task on %s, with no rejection', async (_what, emit) => {
    const task = await run((_context, response) => void emit(response));
    expect([task.status.state, statusText(task)]).toEqual([
      TaskState.Failed,
      expect.stringContaining('reference'),
    ]);
  });
});

describe('what a skill throws', () => {
  it.each([
    [new AgentError('No such booking'), true],
    [new BadRequestException(['No such booking']), true],
    [new InternalServerErrorException('No such booking'), false],
    [new A2AError('UNAVAILABLE', 'No such booking'), false],
    ['No such booking', false],
  ])('%s reaches the caller: %s', async (error, reaches) => {
    const thrower = () => Promise.reject(error);
    const task = await run(thrower);
    expect(task.status.state).toBe(TaskState.Failed);
    expect(statusText(task).includes('No such booking')).toBe(reaches);
    expect((await direct(thrower)).error.message.includes('No such booking')).toBe(reaches);
  });

  it('keeps the chunks that came before it', async () => {
    const failing = interval(1).pipe(
      take(3),
      map((n) => (n < 2 ? `${n}` : JSON.parse('{'))),
    );
    const task = await run(() => failing);
    expect([task.status.state, artifactText(task)]).toEqual([TaskState.Failed, '01']);
  });
});

describe("reply: 'message'", () => {
  it('gathers any result into one message', async () => {
    const { result } = await direct(() => of('a', 'b', { n: 1 }));
    expect(result.task).toBeUndefined();
    expect(result.message).toMatchObject({
      role: 'ROLE_AGENT',
      parts: [{ text: 'ab' }, { data: { n: 1 } }],
    });
    expect(result.message.taskId).toBeUndefined();
    expect((await agent.call('ListTasks', { contextId: result.message.contextId })).totalSize).toBe(
      0,
    );
  });

  it('streams as that one message', async () => {
    behave = (_context, response) => response.message([{ text: 'hi' }]);
    const params = { message: message('go'), metadata: { skillId: 'direct' } };
    expect(await collect(agent.stream('SendStreamingMessage', params))).toMatchObject([
      { id: undefined, message: { parts: [{ text: 'hi' }] } },
    ]);
  });

  it('is an invalid agent response when the skill says nothing', async () => {
    expect((await direct(() => undefined)).error.code).toBe(-32006);
  });

  it('has no conversation', async () => {
    const { result } = await direct((context) =>
      context.conversation().catch((error) => error.message),
    );
    expect(result.message.parts[0].text).toContain("reply: 'message'");
  });

  it('aborts when the caller goes away', async () => {
    const [started, aborted] = [gate(), gate()];
    behave = ({ signal }) => {
      signal.addEventListener('abort', () => aborted.open(signal.reason.message));
      started.open();
      return aborted;
    };
    const abort = new AbortController();
    const params = { message: message('go'), metadata: { skillId: 'direct' } };
    agent
      .post({ jsonrpc: '2.0', id: 1, method: 'SendMessage', params }, {}, abort.signal)
      .catch(() => {});
    await started;
    abort.abort();
    expect(await aborted).toBe('The caller went away');
  });
});

describe('a silent source of chunks', () => {
  const cancel = async (source) => {
    const started = gate();
    const agent = await startAgent({ providers: [skill(() => (started.open(), source()))] });
    const { id } = await agent.start('go');
    await started;
    await agent.call('CancelTask', { id });
  };

  it('is destroyed on cancel, if it is a stream', async () => {
    const stream = new PassThrough();
    await cancel(() => stream);
    await until(() => stream.destroyed);
  });

  it('is returned on cancel, if it is an iterator', async () => {
    const emitter = new EventEmitter();
    await cancel(() => on(emitter, 'line'));
    await until(() => emitter.listenerCount('line') === 0);
  });

  it('is unsubscribed at a pause, if it is an Observable', async () => {
    let left = false;
    const watch = (_, response) =>
      new Observable(() => (void response.inputRequired('Go on?'), () => (left = true)));
    await (await startAgent({ providers: [skill(watch)] })).send('go');
    await until(() => left);
  });
});

it('says once that it drops output which comes after the end', async () => {
  const late = await startAgent({
    providers: [
      skill(
        async (_context, response) => (
          await response.text('Let me see'),
          response.inputRequired('Which?')
        ),
      ),
    ],
  });
  await late.send('one');
  await late.send('two');
  expect(late.logs.filter((line) => line.includes('after its turn had ended'))).toHaveLength(1);
});

describe.each(['express', 'fastify'])(
  "a slow reply: 'message' skill's stream on %s",
  (platform) => {
    it.each([
      ['its answer', () => 'at last', /"text":"at last"/],
      ['its error', () => Promise.reject(new AgentError('No luck')), /"error":.*No luck/],
    ])('gets heartbeats, and then %s', async (_what, outcome, frame) => {
      const go = gate();
      const providers = [skill(() => go.then(outcome), { reply: 'message' })];
      const slow = await startAgent({ platform, options: { heartbeatMs: 40 }, providers });
      const params = { message: message('go') };
      const response = await slow.post({
        jsonrpc: '2.0',
        id: 1,
        method: 'SendStreamingMessage',
        params,
      });
      let text = '';
      for await (const piece of response.body.pipeThrough(new TextDecoderStream())) {
        text += piece;
        go.open();
      }
      expect(text).toMatch(/^: keep-alive\n/);
      expect(text).toMatch(frame);
    });
  },
);

it("answers a reply: 'message' skill's prompt failure with plain JSON", async () => {
  behave = () => Promise.reject(new AgentError('No luck'));
  const params = { message: message('go'), metadata: { skillId: 'direct' } };
  const response = await agent.post({
    jsonrpc: '2.0',
    id: 1,
    method: 'SendStreamingMessage',
    params,
  });
  expect((await response.json()).error.message).toBe('No luck');
});
