import { Injectable, ParseIntPipe, UsePipes, ValidationPipe } from '@nestjs/common';
import {
  AgentContext,
  AgentResponse,
  AgentSkill,
  Ctx,
  ExtensionUri,
  InputData,
  InputFiles,
  InputText,
  InvalidInputError,
  Reply,
  TaskState,
} from 'a2a-nest';
import { Transform, Type } from 'class-transformer';
import { IsInt, IsObject, IsOptional, IsString, Min, ValidateNested } from 'class-validator';
import { z } from 'zod';
import { artifactText, statusText } from '../support/skills.js';
import { message, startAgent } from '../support/start-agent.js';

class Passenger {
  @IsString() name: string;
}

class Booking {
  @IsString() flight: string;
  @IsInt() @Min(1) seats: number;
  @IsOptional()
  @Transform(({ value }) => value && value * 100, { toClassOnly: true })
  cents?: number;
  @IsOptional() @ValidateNested({ each: true }) @Type(() => Passenger) passengers?: Passenger[];
}

const Search = z.object({ from: z.string(), stops: z.array(z.number()).default([]) });

@Injectable()
class Skills {
  @AgentSkill({ id: 'book', description: 'Books', default: true })
  book(@InputData() booking: Booking) {
    return { booking, isInstance: booking instanceof Booking };
  }

  @AgentSkill({ id: 'search', description: 'Searches' })
  search(@InputData(Search) search) {
    return search;
  }

  @AgentSkill({ id: 'strict', description: 'Refuses unknown properties' })
  @UsePipes(new ValidationPipe({ whitelist: true, forbidNonWhitelisted: true }))
  strict(@InputData() booking: Booking) {
    return booking;
  }

  @AgentSkill({ id: 'gather', description: 'Asks until it knows' })
  async gather(
    @InputData(Booking, { optional: true, partial: true }) known: Partial<Booking> | undefined,
    @Ctx() context: AgentContext,
    @Reply() response: AgentResponse,
  ) {
    context.state = { ...context.state, ...known };
    try {
      return await context.validate(Booking, context.state);
    } catch (error) {
      if (!(error instanceof InvalidInputError)) throw error;
      const missing = new Set(error.violations.map(({ field }) => field));
      await response.inputRequired([...missing].join(), { schema: Booking });
    }
  }

  @AgentSkill({ id: 'double', description: 'Doubles' })
  double(@InputText(ParseIntPipe) n: number) {
    return `${n * 2}`;
  }

  @AgentSkill({ id: 'look', description: 'Looks', inputModes: ['image/*', 'text/markdown'] })
  look(@InputFiles() files, @InputText() text: string) {
    return `${text}:${files.map((file) => file.url ?? `${file.filename}=${file.content}`)}`;
  }
}

describe.each([
  ['no global pipe', undefined],
  ['a transforming ValidationPipe', { transform: true }],
  ['a whitelisting ValidationPipe', { whitelist: true, validateCustomDecorators: true }],
])('with %s', (_title, pipe) => {
  let agent;
  beforeAll(async () => {
    const setup = (app) => pipe && app.useGlobalPipes(new ValidationPipe(pipe));
    agent = await startAgent({ providers: [Skills], setup });
  });
  const call = (skillId, parts, extra = {}) =>
    agent.rpc('SendMessage', { message: message('', { parts, metadata: { skillId }, ...extra }) });
  const dataOf = ({ result }) => result.task.artifacts[0].parts[0].data;
  const fieldsOf = ({ error }) => error.data[1].fieldViolations.map(({ field }) => field);

  it('validates, transforms once and strips a DTO', async () => {
    const data = { flight: 'A1', seats: 2, cents: 3, admin: true };
    const expected = { booking: { flight: 'A1', seats: 2, cents: 300 }, isInstance: true };
    expect(dataOf(await call('book', [{ text: 'Please' }, { data }]))).toEqual(expected);
    expect(dataOf(await call('book', [{ text: ` ${JSON.stringify(data)}\n` }]))).toEqual(expected);
  });

  it('refuses bad data by its path, and stores nothing', async () => {
    const contextId = crypto.randomUUID();
    const data = { flight: 'A1', seats: 0, passengers: [{ name: 'Ann' }, { name: 7 }] };
    expect(fieldsOf(await call('book', [{ data }], { contextId }))).toEqual([
      'message.parts[0].data.seats',
      'message.parts[0].data.passengers[1].name',
    ]);
    expect(fieldsOf(await call('book', [{ data: [] }]))).toEqual(['message.parts[0].data']);
    expect(fieldsOf(await call('book', [{ text: 'no data' }]))).toEqual(['message.parts']);
    expect((await agent.call('ListTasks', { contextId })).totalSize).toBe(0);
  });

  it('takes a Standard Schema', async () => {
    expect(dataOf(await call('search', [{ data: { from: 'OSL', x: 1 } }]))).toEqual({
      from: 'OSL',
      stops: [],
    });
    expect(fieldsOf(await call('search', [{ data: { from: 'OSL', stops: ['x'] } }]))).toEqual([
      'message.parts[0].data.stops[0]',
    ]);
  });

  it('gathers input over turns, and a refused turn changes nothing', async () => {
    const { task } = (await call('gather', [{ text: 'Hello' }])).result;
    const next = (data) => call(undefined, [{ data }], { taskId: task.id });
    expect(statusText(task)).toBe('flight,seats');
    expect(statusText((await next({ flight: 'A1' })).result.task)).toBe('seats');
    expect(fieldsOf(await next({ seats: 'two' }))).toContain('message.parts[0].data.seats');
    const waiting = await agent.call('GetTask', { id: task.id });
    expect([waiting.status.state, waiting.history.length]).toEqual([TaskState.InputRequired, 4]);
    expect(JSON.stringify(waiting.status)).not.toContain('A1');
    expect(dataOf(await next({ seats: 2 }))).toEqual({ flight: 'A1', seats: 2 });
  });

  it("runs a parameter's own pipes at admission", async () => {
    expect(artifactText((await call('double', [{ text: '21' }])).result.task)).toBe('42');
    expect((await call('double', [{ text: 'x' }])).error).toMatchObject({
      code: -32602,
      message: expect.stringContaining('numeric string'),
    });
  });
});

describe('input', () => {
  let agent;
  beforeAll(async () => void (agent = await startAgent({ providers: [Skills] })));
  const call = (skillId, parts) =>
    agent.rpc('SendMessage', { message: message('', { parts }), metadata: { skillId } });

  it("lets a skill's own ValidationPipe be stricter", async () => {
    const { error } = await call('strict', [{ data: { flight: 'A1', seats: 1, admin: true } }]);
    expect(error.message).toContain('admin should not exist');
  });

  it('enforces the media types that a skill declares', async () => {
    const image = { raw: 'aGk=', filename: 'a.png', mediaType: 'Image/PNG; q=1' };
    const link = { url: 'https://files.example/b.jpg', mediaType: 'image/jpeg' };
    const { result } = await call('look', [{ text: 'one' }, image, link, { text: 'two' }]);
    expect(artifactText(result.task)).toBe('one\ntwo:a.png=hi,https://files.example/b.jpg');
    const { error } = await call('look', [{ text: 'x' }, { ...image, mediaType: 'audio/wav' }]);
    expect(error).toMatchObject({
      code: -32005,
      message: expect.stringContaining('parts[1] is audio/wav'),
    });
  });

  it('holds JSON in a text part to the nesting limit', async () => {
    const text = `{"a":${'['.repeat(5000)}${']'.repeat(5000)}}`;
    expect((await call('book', [{ text }])).error.message).toContain('maxJsonDepth');
  });

  it('publishes the schemas on the card', async () => {
    const card = await (await fetch(`${agent.origin}/.well-known/agent-card.json`)).json();
    const { skills } = card.capabilities.extensions.find(
      ({ uri }) => uri === ExtensionUri.InputSchemas,
    ).params;
    expect(skills.book).toMatchObject({
      required: ['flight', 'seats'],
      properties: {
        seats: { type: 'integer', minimum: 1 },
        passengers: { type: 'array', items: { properties: { name: { type: 'string' } } } },
      },
    });
    expect([skills.search.required, skills.gather.required, skills.double]).toEqual([
      ['from'],
      undefined,
      undefined,
    ]);
  });
});

const data = (value, extra = {}) => ({
  message: message('', { parts: [{ data: value }], ...extra }),
});

class Note {
  @IsString() title: string;
  @IsOptional() @IsObject() extra?: object;
}
@Injectable()
class Notes {
  @AgentSkill({ id: 'note', description: 'Takes a note' })
  note(@InputData() note: Note) {
    return note.title;
  }
}

it('refuses a DTO input with a vast number of keys', async () => {
  const agent = await startAgent({ providers: [Notes] });
  const extra = Object.fromEntries(Array.from({ length: 20_000 }, (_, i) => [`k${i}`, 0]));
  const answer = await agent.rpc('SendMessage', data({ title: 'a', extra }));
  expect(answer.error?.code).toBe(-32602);
});

it('takes a key named constructor in a DTO input', async () => {
  const agent = await startAgent({ providers: [Notes] });
  const answer = await agent.rpc(
    'SendMessage',
    data({ title: 'a', extra: { constructor: 'Ferrari' } }),
  );
  expect(answer.error).toBeUndefined();
});

describe('partial input under a Standard Schema', () => {
  const gathering = async (schema) => {
    @Injectable()
    class Trips {
      @AgentSkill({ id: 'trip', description: 'Gathers a trip' })
      trip(@InputData(schema, { partial: true }) given, @Ctx() context, @Reply() response) {
        Object.assign(context.state, given);
        return context.state.city ? context.state : response.inputRequired('Where to?');
      }
    }
    const agent = await startAgent({ providers: [Trips] });
    return async (first, second) => {
      const { task } = await agent.call('SendMessage', data(first));
      const done = await agent.call('SendMessage', data(second, { taskId: task.id }));
      return done.task.artifacts[0].parts[0].data;
    };
  };

  it('does not put a default over what an earlier turn gave', async () => {
    const run = await gathering(z.object({ city: z.string(), seats: z.number().default(1) }));
    expect(await run({ seats: 3 }, { city: 'Oslo' })).toEqual({ city: 'Oslo', seats: 3 });
  });

  it('strips unknown properties when the schema has no JSON Schema', async () => {
    const run = await gathering(z.object({ city: z.string(), day: z.coerce.date().optional() }));
    expect(await run({ approved: true }, { city: 'Oslo' })).toEqual({ city: 'Oslo' });
  });
});
