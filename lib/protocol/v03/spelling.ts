import type { TaskState } from '../task-state.js';
import type { Message, Part, Role } from '../types.js';
import type { Fields } from '../validation/fields.js';

/** What 0.3's JSON and ProtoJSON spell differently inside requests and tasks. */
export interface Spelling {
  /** The field of a message that holds its parts. */
  readonly partsField: string;
  /** The field of a send's configuration that holds its webhook. */
  readonly webhookField: string;
  readonly readRole: (message: Fields) => Role | undefined;
  readonly readPart: (part: Fields) => Part;
  /** Whether a send that has a configuration, but no `blocking` in it, waits. */
  readonly blocksByDefault: boolean;
  readonly writeState: (state: TaskState) => string;
  readonly writePart: (part: Part) => object;
  readonly writeMessage: (message: Message) => object;
}
