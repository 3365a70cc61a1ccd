/** A limit for hangs only: tests wait for conditions, and a busy machine must not fail them. */
export const TEST_LIMIT_MS = 180_000;
