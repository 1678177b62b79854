/** The machine's monotonic clock, which all of its processes share. */
export function nowUs(): number {
  const [seconds, nanoseconds] = process.hrtime();
  return seconds * 1e6 + Math.floor(nanoseconds / 1000);
}

/** A chunk's text. It reads the same in JSON and in protobuf, so one reader serves every wire. */
export const token = (index: number, dueUs: number) => `[#${index}@${dueUs}]`;

export const TOKEN = /\[#(\d+)@(\d+)\]/g;

const WORDS = (
  'the agent reads each order and checks its price with our stock before it can send you an ' +
  'answer that says when your parcel will leave which route is best for this week or what to do next'
)
  .split(' ')
  .map((text) => ` ${text}`);

/** A token as a model gives it, of about five characters. Each seed gives another text. */
export function word(seed: number, index: number): string {
  const mixed = Math.imul(seed * 1009 + index, 0x9e3779b1);
  return WORDS[(Math.imul(mixed ^ (mixed >>> 15), 0x85ebca6b) >>> 8) % WORDS.length];
}

/** A model gives 30 tokens a second. */
export const WORD_INTERVAL_US = 1e6 / 30;
