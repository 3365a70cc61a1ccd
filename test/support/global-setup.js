import { findRedisBinary } from '../../dist/src/redis/connection/embedded-binary.js';

// Fetches a Redis once, if there is none, rather than in every test file at the same time.
export default async function setup() {
  await findRedisBinary({ warn: (_fields, message) => console.log(`\n${message}`) });
}
