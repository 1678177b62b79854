const NOT_BASE64 = /[^\w+/-]/;
const RFC_3339 = /^(\d{4}-\d\d-\d\d)T\d\d:\d\d:\d\d(?:\.\d{1,3}(\d{0,6}))?(?:Z|[+-]\d\d:\d\d)$/i;

/** Standard padded base64, from that or its URL-safe, unpadded or line-wrapped spelling. */
export function normalizeBase64(text: string): string | undefined {
  // The native round trip is far quicker than a pattern on megabytes, and settles the usual case.
  const standard = Buffer.from(text, 'base64').toString('base64');
  if (standard === text) return text;
  const digits = text.replace(/[\r\n]/g, '').replace(/==?$/, '');
  return digits.length % 4 === 1 || NOT_BASE64.test(digits) ? undefined : standard;
}

/**
 * An RFC 3339 timestamp in UTC with milliseconds, a form that sorts as text. Finer digits round
 * up, which keeps "at or after" exact against the millisecond timestamps of tasks.
 */
export function normalizeTimestamp(text: string): string | undefined {
  const [, day, finerDigits] = RFC_3339.exec(text) ?? [];
  // `Date` would read 30 February as a day in March.
  if (!day || !new Date(day).toJSON()?.startsWith(day)) return undefined;
  const instant: string | null = new Date(
    Date.parse(text) + (Number(finerDigits) ? 1 : 0),
  ).toJSON();
  return instant && /^\d/.test(instant) ? instant : undefined;
}
