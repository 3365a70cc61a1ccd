import { z } from 'zod';
import type { TaskFile } from '../../files/read.js';
import { resultOptionsSchema } from '../../queries/schemas.js';
import { InboxError } from '../../support/errors.js';
import { route, type Route } from '../route.js';
import { TASK } from './tasks.js';

export const fileRoutes: Route[] = [
  route('get', `${TASK}/files/:n`, {
    operationId: 'tasks.file',
    right: 'read',
    summary: "Download the result's file n, from 0, or the stored part with this sha256",
    query: resultOptionsSchema,
    response: z.file() as z.ZodType as z.ZodType<TaskFile>,
    mediaType: 'application/octet-stream',
    async handle(inbox, { params: { n, ...task }, query }) {
      const file = await inbox.tasks.file(task, /^\d{1,15}$/.test(n) ? Number(n) : n, query);
      if (!file) throw new InboxError('not_found', 'There is no such task, or it has no such file');
      return file;
    },
  }),
];
