// Reads answers through a `FileFilter`. With no archive their files stay inline, so there is nothing to filter.
import { MIN_STORED_BYTES } from '../protocol/files.js';
import type { Update } from '../protocol/model.js';
import { toUpdate } from './answers.js';
import { FileFilter } from './file-filter.js';
import type { HttpAnswer, Opened } from './http-answer.js';
import type { Transport } from './transport.js';

/** An answer, or an event of a stream, that is smaller than this is not worth a temporary file. */
const SMALL_BYTES = 1 << 20;

/** A call's result, and the filter that holds its files. Pass it to `updateOf`, or close the filter. */
export interface Filtered {
  result: unknown;
  filter?: FileFilter;
}

export const streamFilter = (): FileFilter => new FileFilter(SMALL_BYTES);

export async function readFiltered(
  transport: Transport,
  response: Opened,
  hasArchive: boolean,
  resultIn: (answer: HttpAnswer) => unknown,
): Promise<Filtered> {
  const isSmall = Number(response.header('content-length')) < SMALL_BYTES;
  // A large file can be listed as many small chunks.
  const filter = hasArchive && !isSmall ? new FileFilter(Math.ceil((MIN_STORED_BYTES * 4) / 3)) : undefined;
  try {
    return { result: resultIn(await transport.read(response, transport.limit('result'), filter)), filter };
  } catch (error) {
    filter?.close();
    throw error;
  }
}

export async function updateOf({ result, filter }: Filtered): Promise<Update> {
  try {
    const update = toUpdate(result);
    return (await filter?.resolve(update)) ?? update;
  } finally {
    filter?.close();
  }
}
