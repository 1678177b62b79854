import {
  Catch,
  createParamDecorator,
  Headers,
  Inject,
  Injectable,
  Module,
  Scope,
  UseFilters,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import { APP_GUARD, REQUEST } from '@nestjs/core';
import {
  A2AMethod,
  AgentSkill,
  Caller,
  getAgentContext,
  InputData,
  InputText,
  OnCancel,
  TaskState,
} from 'a2a-nest';
import { IsInt } from 'class-validator';
import { finalize, map, of } from 'rxjs';
import { artifactText, as, HEADER_AUTH, statusText } from '../support/skills.js';
import { gate, message, startAgent, until } from '../support/start-agent.js';

@Injectable()
class Journal {
  readonly lines = [];
  banned = 'mallory';
}

@Injectable()
class NotBanned {
  constructor(private readonly journal: Journal) {}
  canActivate(context) {
    const { user } = context.switchToHttp().getRequest();
    this.journal.lines.push(
      `guard ${context.getHandler().name} ${getAgentContext(context)?.textContent}`,
    );
    return of(user.id !== this.journal.banned);
  }
}

@Injectable()
class Shout {
  constructor(private readonly journal: Journal) {}
  intercept(_context, next) {
    this.journal.lines.push('before');
    return next.handle().pipe(
      map((value) => value.toUpperCase()),
      finalize(() => this.journal.lines.push('after')),
    );
  }
}

class Missing extends Error {}
class Gone extends Error {}

@Catch(Missing)
class Substitute {
  catch(error) {
    return `no ${error.message}`;
  }
}

@Catch(Gone)
class ControllerStyle {
  catch(error, host) {
    host
      .switchToHttp()
      .getResponse()
      .status(410)
      .json({ message: `${error.message} is gone` });
  }
}

const Language = createParamDecorator(
  (fallback, context) => context.switchToHttp().getRequest().headers['accept-language'] ?? fallback,
);

class Sum {
  @IsInt() a: number;
  @IsInt() b: number;
}

@Injectable()
@UseGuards(NotBanned)
class Skills {
  constructor(private readonly journal: Journal) {}

  @AgentSkill({ id: 'ask', description: 'Asks', default: true })
  ask(_context, response) {
    return response.inputRequired('And?');
  }

  @AgentSkill({ id: 'one', description: 'One value' })
  @UseInterceptors(Shout)
  one(@InputText() text: string) {
    return text;
  }

  @AgentSkill({ id: 'many', description: 'Chunks' })
  @UseInterceptors(Shout)
  async *many() {
    yield 'a';
    this.journal.lines.push('between');
    yield 'b';
  }

  @AgentSkill({ id: 'throws', description: 'Throws' })
  @UseFilters(Substitute, ControllerStyle)
  throws(@InputText() text: string) {
    throw new { missing: Missing, gone: Gone, other: Error }[text]('it');
  }

  @AgentSkill({ id: 'who', description: 'Parameters' })
  who(@Caller() user, @Caller('id') id, @Language('en') language, @Headers('x-user') header) {
    return [user.token, id, language, header].join();
  }

  @A2AMethod('math/sum')
  sum(@InputData() { a, b }: Sum, @Caller('id') id) {
    return { sum: a + b, id };
  }
}

@Injectable({ scope: Scope.REQUEST })
class Session {
  constructor(@Inject(REQUEST) readonly request) {}
}

const cleanUps = [];

@AgentSkill({ id: 'scoped', description: 'Request-scoped' })
class Scoped {
  private held = 'nothing';
  constructor(private readonly session: Session) {}
  async execute({ textContent, signal }) {
    this.held = textContent;
    if (textContent === 'wait') await new Promise((resolve) => (signal.onabort = resolve));
    await new Promise(setImmediate);
    return `${this.session.request.user.id} ${this.held}`;
  }
  cancelTask() {
    cleanUps.push(this.held);
  }
}

@Module({ providers: [Skills, Journal, Scoped, Session] })
class FeatureModule {}

describe.each(['express', 'fastify'])('enhancers on %s', (platform) => {
  let agent;
  let journal;
  beforeAll(async () => {
    agent = await startAgent({
      platform,
      options: { auth: HEADER_AUTH },
      providers: [],
      imports: [FeatureModule],
    });
    journal = agent.app.get(Journal);
  });
  const send = (skill, text = 'go', headers = as('ann')) => {
    journal.lines.length = 0;
    return agent.send(text, { metadata: { skill } }, headers);
  };

  it('runs guards on every turn, before the task changes', async () => {
    await expect(send('ask', 'go', as('mallory'))).rejects.toThrow('Forbidden');
    expect((await agent.call('ListTasks', {}, as('mallory'))).totalSize).toBe(0);
    const { id } = await send('ask', 'hello', as('bob'));
    expect(journal.lines).toEqual(['guard ask hello']);
    journal.banned = 'bob';
    await expect(agent.send('more', { taskId: id }, as('bob'))).rejects.toThrow('Forbidden');
    expect((await agent.call('GetTask', { id }, as('bob'))).history).toHaveLength(2);
  });

  it('lets an interceptor wrap a result, and each chunk of a stream', async () => {
    expect(artifactText(await send('one'))).toBe('GO');
    expect(artifactText(await send('many'))).toBe('AB');
    expect(journal.lines).toEqual(['guard many go', 'before', 'between', 'after']);
  });

  it('lets a filter supply the result, or write an error as on a controller', async () => {
    expect(artifactText(await send('throws', 'missing'))).toBe('no it');
    const gone = await send('throws', 'gone');
    expect([gone.status.state, statusText(gone)]).toEqual([TaskState.Failed, 'it is gone']);
    expect(statusText(await send('throws', 'other'))).toContain('reference');
  });

  it("fills its own, the user's and Nest's parameter decorators", async () => {
    const task = await send('who', 'go', { ...as('ann'), 'accept-language': 'nb' });
    expect(artifactText(task)).toBe('token-of-ann,ann,nb,ann');
  });

  it('gives each call its own request-scoped providers, and the cancel hook the same', async () => {
    const tasks = await Promise.all(
      ['ann', 'cy'].map((user) => send('scoped', `of ${user}`, as(user))),
    );
    expect(tasks.map(artifactText)).toEqual(['ann of ann', 'cy of cy']);
    const params = {
      message: message('wait'),
      metadata: { skill: 'scoped' },
      configuration: { returnImmediately: true },
    };
    const { task } = await agent.call('SendMessage', params, as('ann'));
    await agent.call('CancelTask', { id: task.id }, as('ann'));
    expect(await until(() => cleanUps.pop())).toBe('wait');
  });

  it('serves a custom method behind the same auth, guards and validation', async () => {
    expect(await agent.call('math/sum', { a: 1, b: 2 }, as('ann'))).toEqual({ sum: 3, id: 'ann' });
    expect(
      (await agent.rpc('math/sum', { a: 1 }, as('ann'))).error.data[1].fieldViolations[0].field,
    ).toBe('b');
    expect((await agent.rpc('math/sum', { a: 1, b: 2 }, as(journal.banned))).error.message).toBe(
      'Forbidden',
    );
    expect((await agent.post({ jsonrpc: '2.0', id: 1, method: 'math/sum' })).status).toBe(401);
  });
});

describe('guards that Nest would not register', () => {
  @Injectable()
  class Guarded {
    @AgentSkill({ id: 'guarded', description: 'Guarded' })
    @UseGuards(NotBanned)
    run() {
      return 'ran';
    }
  }

  it.each([
    ['useFactory', { provide: 'skills', useFactory: () => new Guarded() }],
    ['useValue', { provide: 'skills', useValue: new Guarded() }],
    ['useClass', { provide: 'skills', useClass: Guarded }],
  ])('still guard a %s provider', async (_kind, provider) => {
    const alias = { provide: 'alias', useExisting: 'skills' };
    const agent = await startAgent({
      options: { auth: HEADER_AUTH },
      providers: [provider, alias, Journal],
    });
    expect(artifactText(await agent.send('go', {}, as('ann')))).toBe('ran');
    await expect(agent.send('go', {}, as('mallory'))).rejects.toThrow('Forbidden');
  });

  it('builds an auth guard with what the importing module provides, per request if it must', async () => {
    @Injectable()
    class SessionGuard {
      constructor(private readonly session: Session) {}
      canActivate() {
        this.session.request.user = { userId: this.session.request.headers['x-user'] };
        return true;
      }
    }
    const auth = { ...HEADER_AUTH, guards: [SessionGuard] };
    const agent = await startAgent({ options: { auth }, providers: [Scoped, Session] });
    const { id } = await agent.send('go', {}, as('ann'));
    expect((await agent.rpc('GetTask', { id }, as('bob'))).error.code).toBe(-32001);
    expect((await agent.rpc('GetTask', { id })).error.data[0].reason).toBe('UNAUTHENTICATED');
    expect((await agent.call('GetTask', { id }, as('ann'))).id).toBe(id);
  });

  it('shows a request-scoped global guard the route and then the skill', async () => {
    const seen = [];
    @Injectable({ scope: Scope.REQUEST })
    class Global {
      constructor(private readonly session: Session) {}
      canActivate(context) {
        seen.push([context.getClass() === Guarded, this.session.request.headers['x-user']]);
        return true;
      }
    }
    const providers = [Guarded, Journal, Session, { provide: APP_GUARD, useClass: Global }];
    const agent = await startAgent({ options: { auth: HEADER_AUTH }, providers });
    await agent.send('go', {}, as('ann'));
    expect(seen).toEqual([
      [false, 'ann'],
      [true, 'ann'],
    ]);
  });
});

describe('cancel hooks', () => {
  it('get the state and the reason, and neither delay nor undo the cancel', async () => {
    const [calls, never] = [[], gate()];
    @Injectable()
    class Holds {
      @AgentSkill({ id: 'hold', description: 'Holds a seat' })
      async hold(context, response) {
        context.state.seat = context.textContent;
        await (context.textContent === 'paused' ? response.inputRequired('Pay?') : never);
      }
      @OnCancel('hold')
      async release(context, response, reason) {
        calls.push([context.state.seat, context.user.id, context.signal.aborted, reason]);
        await response.done('undone');
        await never;
      }
      @OnCancel()
      any() {
        throw new Error('The hook broke');
      }
    }
    const agent = await startAgent({
      options: { auth: HEADER_AUTH, shutdownTimeoutMs: 0 },
      providers: [Holds],
    });
    for (const text of ['paused', 'running']) {
      const configuration = { returnImmediately: text === 'running' };
      const { task } = await agent.call(
        'SendMessage',
        { message: message(text), configuration },
        as('ann'),
      );
      await agent.call('CancelTask', { id: task.id }, as('ann'));
      expect(await until(() => calls.pop())).toEqual([text, 'ann', true, 'The task was canceled']);
      expect((await agent.call('GetTask', { id: task.id }, as('ann'))).status.state).toBe(
        TaskState.Canceled,
      );
    }
    expect(agent.logs.filter((line) => line.includes('The hook broke'))).toHaveLength(2);
    never.open();
  });
});

it("gives @Caller() the user that the skill's own guard identified", async () => {
  @Injectable()
  class Account {
    @AgentSkill({ id: 'me', description: 'Says who calls' })
    @UseGuards(HEADER_AUTH.guards[0])
    me(@Caller('id') id) {
      return `You are ${id}`;
    }
  }
  const agent = await startAgent({ providers: [Account] });
  expect(artifactText(await agent.send('hi', {}, as('ann')))).toBe('You are ann');
});
