// What every server's fake model or executor understands.
import { writeFileSync } from 'node:fs';
import { tempFolder } from '../../support/cleanup.js';

/** Like any prompt that is not listed here, it gets the question "Which city?", and the reply names the city. */
export const ASK = 'Book me a flight';

/** Fails with "No seats". */
export const FAIL = 'Fail';

/** Throws after the first piece of the answer. */
export const CRASH = 'Crash';

/** Answers in the pieces "Flight ", "2", "2", "4 " and "to <city>". */
export const flyTo = (city) => `Fly to ${city}`;

/** Works until `finish` is called, and then answers for Paris. */
export function slowFlight() {
  const file = `${tempFolder()}/finish`;
  return { prompt: `Wait for ${file}`, finish: () => writeFileSync(file, '') };
}
