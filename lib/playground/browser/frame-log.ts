import type { CallObserver } from './agent-client.js';
import { button, byId, disclosure, el, fill } from './dom.js';
import { clip, count, duration } from './format.js';
import { masked, toCurl, type RpcRequest } from './http-request.js';

const MAX_CALLS = 100;
const MAX_FRAMES = 500;
const MAX_SHOWN_CHARACTERS = 20_000;

/** Every call as it crossed the wire, the latest first. */
export class FrameLog {
  private readonly panel = byId('frames', HTMLElement);

  add(request: RpcRequest): CallObserver {
    const startedAt = performance.now();
    const status = el('span', { className: 'tag' }, '…');
    const total = el('span', { className: 'hint' });
    const frames = el('ol', { className: 'frames' });
    const overflow = el('p', { className: 'hint' });
    const summary = [el('b', {}, request.body.method), total, status];
    const call = disclosure(summary, () =>
      el('div', {}, ...requestView(request), frames, overflow),
    );
    call.className = 'call';
    this.panel.prepend(call);
    this.panel.children[MAX_CALLS]?.remove();

    let received = 0;
    return {
      status: (code) => fill(status, String(code)),
      frame: (data, eventId) => {
        fill(total, count(++received, 'frame'));
        const label = `${eventId ? `id ${eventId} · ` : ''}${duration(performance.now() - startedAt)}`;
        // The last place shows the latest frame, since how a stream ended matters most.
        if (received > MAX_FRAMES) {
          frames.lastElementChild?.remove();
          fill(overflow, `${count(received - MAX_FRAMES, 'frame')} before the last not shown.`);
        }
        frames.append(el('li', {}, el('span', { className: 'hint' }, label), code(data)));
      },
      failed: (reason) => {
        status.classList.add('failed');
        frames.append(el('li', { className: 'error' }, reason));
      },
    };
  }

  clear(): void {
    fill(this.panel);
  }
}

function requestView(request: RpcRequest): HTMLElement[] {
  const command = code(toCurl(masked(request)));
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(toCurl(request));
      fill(copyButton, 'Copied');
    } catch {
      // A page on plain HTTP has no clipboard, unless it is on localhost.
      fill(command, toCurl(request));
      getSelection()?.selectAllChildren(command);
      fill(copyButton, 'Selected: copy it now');
    }
  };
  const copyButton = button('Copy as curl', () => void copy());
  return [
    el('div', { className: 'row' }, el('h3', { className: 'spacer' }, 'Request'), copyButton),
    command,
    el('h3', {}, 'Response'),
  ];
}

function code(text: string): HTMLElement {
  return el('pre', {}, clip(text, MAX_SHOWN_CHARACTERS));
}
