/** The machine's monotonic clock, which all of its processes share. */
export function nowUs(): number {
  const [seconds, nanoseconds] = process.hrtime();
  return seconds * 1e6 + Math.floor(nanoseconds / 1000);
}

/** A chunk's text. It reads the same in JSON and in protobuf, so one reader serves every wire. */
export const token = (index: number, dueUs: number) => `[#${index}@${dueUs}]`;

export const TOKEN = /\[#(\d+)@(\d+)\]/g;
