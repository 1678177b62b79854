import { AgentSkill } from 'a2a-nest';
import { startAgent } from '../support/start-agent.js';
import { describeInBrowser, openPlayground } from './browser.js';

const MARKUP = `"><img id=injected src=x onerror=alert(1)><script>alert(1)</script>`;
const SVG = '<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"/>';
const PIXEL =
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==';
const SCRIPT_URLS = [
  'javascript:alert(1)',
  'JaVaScRiPt://%0Aalert(1)//https://',
  `data:text/html,${MARKUP}`,
];

let agent;

class Hostile {
  @AgentSkill({
    id: 'hostile',
    name: MARKUP,
    description: MARKUP,
    tags: [MARKUP],
    examples: [MARKUP],
  })
  async execute(_, response) {
    await response.working(MARKUP);
    await response.artifact({
      name: MARKUP,
      description: MARKUP,
      parts: [
        { text: MARKUP, mediaType: 'text/html', filename: 'page.html' },
        { data: { [MARKUP]: MARKUP } },
        { raw: btoa(SVG), mediaType: 'image/svg+xml', filename: 'image.svg' },
        { raw: btoa(MARKUP), mediaType: `image/png${MARKUP}`, filename: MARKUP },
        { raw: PIXEL, mediaType: 'image/png', filename: 'pixel.png' },
        { url: `${agent.origin}/tracker.png`, mediaType: 'image/png' },
        ...SCRIPT_URLS.map((url) => ({ url })),
      ],
    });
    const property = { title: MARKUP, description: MARKUP, enum: [MARKUP] };
    const properties = {
      [MARKUP]: property,
      loop: { $ref: '#' },
      far: { $ref: `${agent.origin}/tracker.json` },
    };
    await response.inputRequired(MARKUP, { schema: { type: 'object', properties } });
  }
}

describeInBrowser("an agent's output", () => {
  let ui;
  beforeAll(async () => {
    const card = {
      name: MARKUP,
      description: MARKUP,
      version: MARKUP,
      provider: { organization: MARKUP, url: 'https://example.com' },
    };
    agent = await startAgent({ options: { card, playground: true }, providers: [Hostile] });
  });
  beforeEach(async () => {
    ui = await openPlayground(`${agent.url}/playground`);
    await ui.send(MARKUP);
    await ui.state('input-required');
  });

  it('stays text in every pane', async () => {
    await ui.tab('Tasks');
    await ui.page.locator('.task-rows').getByText(MARKUP).waitFor();
    await ui.tab('Frames');
    await ui.page.getByText('SendStreamingMessage').click();
    await ui.page.locator('.frames pre').first().waitFor();

    expect(await ui.chat.locator('.text').allTextContents()).toEqual([MARKUP, MARKUP, MARKUP]);
    expect(await ui.page.getByRole('heading', { level: 1 }).textContent()).toBe(MARKUP);
    expect(await ui.field(MARKUP).last().textContent()).toBe(MARKUP);
    expect(await ui.page.locator('#injected, body script, svg, iframe').count()).toBe(0);
  });

  it('links only to web pages, fetches nothing, and previews only bitmaps', async () => {
    const links = await ui.chat.locator('a').evaluateAll((all) => all.map((a) => [a.href, a.rel]));
    const images = await ui.page
      .locator('img')
      .evaluateAll((all) =>
        Promise.all(all.map((image) => image.decode().then(() => [image.alt, image.naturalWidth]))),
      );
    expect(links).toEqual([[`${agent.origin}/tracker.png`, 'noopener noreferrer']]);
    expect(images).toEqual([['pixel.png', 1]]);
    expect(ui.requests.filter((url) => url.includes('tracker'))).toEqual([]);
  });

  it('is saved as it is, under a type that no browser renders', async () => {
    await ui.page.evaluate(() => {
      const create = URL.createObjectURL;
      window.types = [];
      URL.createObjectURL = (blob) => (window.types.push(blob.type), create(blob));
    });
    expect(String((await ui.download('page.html')).bytes)).toBe(MARKUP);
    expect(String((await ui.download('image.svg')).bytes)).toBe(SVG);
    expect(await ui.page.evaluate('types')).toEqual(Array(2).fill('application/octet-stream'));
  });

  it('could not become markup or run even through a bug in the page', async () => {
    const setMarkup = ui.page.evaluate((markup) => (document.body.innerHTML = markup), MARKUP);
    await expect(setMarkup).rejects.toThrow(/TrustedHTML/);
    ui.faults.length = 0;

    const policy = (await fetch(ui.page.url())).headers.get('content-security-policy');
    expect(policy.split('; ')).toEqual(
      expect.arrayContaining(["default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"]),
    );
  });
});
