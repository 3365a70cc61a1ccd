import { once } from 'node:events';
import { pipeline } from 'node:stream/promises';
import type { Response } from 'express';
import type { Logger } from '../config/options.js';
import { safeName } from '../files/names.js';
import type { TaskFile } from '../files/read.js';
import { InboxError } from '../support/errors.js';

const MEDIA_TYPE = /^[\w.+-]{1,100}\/[\w.+-]{1,100}( ?; ?[\w-]{1,40}=[\w.-]{1,40}){0,4}$/;

/** Sends a file as an attachment that no browser runs. A fault after the first byte cuts the response short. */
export async function sendFile(file: TaskFile, response: Response, log: Logger): Promise<void> {
  // Until the headers have gone, a fault can still be answered with its own status.
  await once(file, 'readable');
  const { filename, mediaType = '', size } = file;
  response.attachment(safeName(filename, 'file'));
  response.setHeader('content-type', MEDIA_TYPE.test(mediaType) ? mediaType : 'application/octet-stream');
  response.setHeader('content-length', size);
  response.setHeader('content-security-policy', "default-src 'none'; sandbox");
  if (response.req.method === 'HEAD') {
    file.destroy();
    response.end();
    return;
  }
  await pipeline(file, response).catch((error: unknown) => {
    // Any other error is the caller's leaving.
    if (error instanceof InboxError) log.warn({ error: error.message }, 'A download was cut short');
  });
}
