import { A2AError } from '../../protocol/errors.js';
import type { Part } from '../../protocol/types.js';
import { newTag, type Entry } from './entries.js';
import { weigh } from './weigh.js';

/** A part above this size is stored apart from the log. */
const INLINE_BYTES = 2048;
/** A blob that is missing for good must not keep its reader going round. */
const MAX_READS = 5;

/**
 * Stands in a log for a part that is stored apart, as a blob. Only readers that give the part out
 * load it. A caller cannot forge one, since validation keeps only the protocol's fields of a part.
 */
export interface BlobRef extends Pick<Part, 'filename' | 'mediaType'> {
  blob: string;
  /** What the part weighs. */
  bytes: number;
  /** For a file, the number of its bytes. */
  fileSize?: number;
}

/** A part that is about to be stored apart. */
export interface NewBlob {
  readonly name: string;
  readonly part: Part;
  readonly bytes: number;
}

/** A trim or a failover has deleted a blob since the log that refers to it was read. */
export class BlobGone extends A2AError {
  constructor() {
    super('UNAVAILABLE', 'The task changed while it was being read', { retryAfterSeconds: 1 });
  }
}

/** Runs `read`, and again if a blob goes from under it. Then it must read the task's log anew. */
export async function despiteTrims<T>(read: (isAgain: boolean) => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await read(tries > 1);
    } catch (error) {
      if (!(error instanceof BlobGone) || tries === MAX_READS) throw error;
    }
  }
}

/** A message or an artifact. */
interface Parted {
  parts: Part[];
}

export function isRef(part: Part): part is BlobRef {
  return 'blob' in part;
}

/** The number of a file's bytes, or `undefined` for any other part. */
export function fileSizeOf(part: Part): number | undefined {
  if (isRef(part)) return part.fileSize;
  return part.raw === undefined ? undefined : Buffer.byteLength(part.raw, 'base64');
}

/** The blobs that messages or artifacts refer to. */
export function refsIn(holders: Iterable<Parted | undefined>): BlobRef[] {
  const refs: BlobRef[] = [];
  for (const holder of holders) {
    if (holder) for (const part of holder.parts) if (isRef(part)) refs.push(part);
  }
  return refs;
}

/** The messages and artifacts in an entry. */
export function partedIn(entry: Entry): (Parted | undefined)[] {
  if (typeof entry === 'string') return [];
  if (hasMessage(entry)) return [entry.message];
  if (entry.t === 'artifact') return [entry.artifact];
  if (entry.t !== 'snapshot') return [];
  const before = entry.turn.before?.map(({ artifact }) => artifact) ?? [];
  const note = typeof entry.status.message === 'object' ? entry.status.message : undefined;
  return [note, ...entry.history, ...entry.artifacts, ...before];
}

/**
 * An entry as it is stored: its files and the other large parts of its messages are replaced by
 * references, and added to `blobs`. An artifact's text stays, because later chunks join it.
 */
export function setApart(entry: Entry, blobs: NewBlob[]): Entry {
  if (typeof entry === 'string') return entry;
  if (hasMessage(entry) && entry.message?.parts.some(isLarge)) {
    return { ...entry, message: withRefs(entry.message, isLarge, blobs) };
  }
  if (entry.t === 'artifact' && entry.artifact.parts.some(isLargeFile)) {
    return { ...entry, artifact: withRefs(entry.artifact, isLargeFile, blobs) };
  }
  if (entry.t !== 'snapshot') return entry;
  // Only a log of format 1 has such parts inline.
  return {
    ...entry,
    history: entry.history.map((message) => withRefs(message, isLarge, blobs)),
    artifacts: entry.artifacts.map((artifact) => withRefs(artifact, isLargeFile, blobs)),
  };
}

/**
 * Format 1 has files inside its commits. This replaces the large ones in the parsed entries of the
 * commit numbered `version` by references that name that commit, and gives the files.
 */
export function takeFilesOut(entries: readonly Entry[], version: number): NewBlob[] {
  const files: NewBlob[] = [];
  const name = () => `@${version}.${files.length}`;
  for (const holder of entries.flatMap(partedIn)) {
    if (holder) holder.parts = withRefs(holder, isLargeFile, files, name).parts;
  }
  return files;
}

/** The number of the commit that holds a file from {@link takeFilesOut}. A stored blob has none. */
export function versionOf({ blob }: BlobRef): number | undefined {
  return blob.startsWith('@') ? parseInt(blob.slice(1)) : undefined;
}

/** A message or an artifact as clients see it, with the parts that `loaded` has for its references. */
export function filled<T extends Parted>(holder: T, loaded: ReadonlyMap<string, Part>): T {
  if (!holder.parts.some(isRef)) return holder;
  const parts = holder.parts.map((part) => {
    const whole = isRef(part) ? loaded.get(part.blob) : part;
    if (!whole) throw new Error('A part that is stored apart was used before it was loaded');
    return whole;
  });
  return { ...holder, parts };
}

function hasMessage(entry: Exclude<Entry, string>) {
  return entry.t === 'input' || entry.t === 'status' || entry.t === 'answer';
}

function isLargeFile(part: Part): boolean {
  return part.raw !== undefined && part.raw.length > INLINE_BYTES;
}

function isLarge(part: Part): boolean {
  const content = part.text ?? part.raw ?? part.url;
  if (content !== undefined) return content.length > INLINE_BYTES;
  return part.data !== undefined && weigh(part.data) > INLINE_BYTES;
}

function withRefs<T extends Parted>(
  holder: T,
  goes: (part: Part) => boolean,
  blobs: NewBlob[],
  newName = newTag,
): T {
  const parts = holder.parts.map((part) => {
    if (!goes(part)) return part;
    const blob = { name: newName(), part, bytes: weigh(part) };
    blobs.push(blob);
    const { filename, mediaType } = part;
    return { blob: blob.name, bytes: blob.bytes, fileSize: fileSizeOf(part), filename, mediaType };
  });
  return { ...holder, parts };
}
