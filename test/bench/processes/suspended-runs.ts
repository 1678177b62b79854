/** What a suspended run waits for. */
export type WaitKind = 'signal' | 'timer';

/** The values in the log of a real run that each of its copies replaces with its own. */
export const PATTERN = {
  owner: 'pattern-owner',
  number: 'pattern-number',
  time: Date.UTC(2100, 0),
};

export const ID_START = '00000000-0000-4000-8000-';

/** The task id of the copy with this number. */
export const idOf = (number: number) => ID_START + `${number}`.padStart(12, '0');
