// The console imports this file, so zod must stay out of it.
export const VERDICTS = ['applied', 'duplicate', 'stale', 'quarantined', 'rejected', 'error'] as const;
export type Verdict = (typeof VERDICTS)[number];
