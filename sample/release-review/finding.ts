/** The outcome of one check. A blocker stops the release, and a warning does not. */
export interface Finding {
  check: string;
  outcome: 'passed' | 'warning' | 'blocker';
  /** What is wrong, as Markdown in which every value from the submission is a code span. */
  detail?: string;
}

/** A submitted value as a code span that it cannot break out of. */
export function code(value: unknown): string {
  const text = typeof value === 'string' ? value : (JSON.stringify(value) ?? '');
  return `\`${text.slice(0, 100).replace(/[`\s]+/g, ' ') || ' '}\``;
}

/** A finding that passes, or else has the given outcome and says what is wrong. */
export function verify(
  check: string,
  holds: unknown,
  otherwise: Exclude<Finding['outcome'], 'passed'>,
  fault: string,
): Finding {
  return holds ? { check, outcome: 'passed' } : { check, outcome: otherwise, detail: fault };
}
