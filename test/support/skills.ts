import { AgentSkill } from 'a2a-nest';

/** A provider with one skill, whose handler gets `(context, response)`. */
export function skill(handler, options = {}, members = {}) {
  class Executor {
    execute(context, response) {
      return handler(context, response);
    }
  }
  Object.assign(Executor.prototype, members);
  AgentSkill({ id: 'test', description: 'A skill under test', ...options })(Executor);
  return Executor;
}

/** An `auth` option that takes the caller's word, in the header `x-user`, for who it is. */
export const HEADER_AUTH = {
  schemes: { user: { type: 'apiKey', in: 'header', name: 'x-user' } },
  guards: [
    {
      canActivate(context) {
        const request = context.switchToHttp().getRequest();
        const id = request.headers['x-user'];
        if (id) request.user = { id, token: `token-of-${id}` };
        return Boolean(id);
      },
    },
  ],
};

/** The headers of a user under {@link HEADER_AUTH}. */
export const as = (user: string) => ({ 'x-user': user });

const textIn = (parts) => parts.map((part) => part.text ?? '').join('');

export const artifactText = (task) => (task.artifacts ?? []).map((a) => textIn(a.parts)).join('|');

export const statusText = (task) => textIn(task.status.message?.parts ?? []);

/** The text of each chunk in a stream, but for the empty one that closes an artifact. */
export const chunksOf = (events) =>
  events.map((event) => textIn(event.artifactUpdate?.artifact.parts ?? [])).filter(Boolean);

/** The states in a stream, as `input-required` and the like. */
export const statesOf = (events) =>
  events
    .flatMap((event) => (event.task ?? event.statusUpdate)?.status.state ?? [])
    .map((state) => state.slice('TASK_STATE_'.length).toLowerCase().replace('_', '-'));
