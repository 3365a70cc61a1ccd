import { Router } from 'express';
import { InboxError } from '../support/errors.js';
import { sendJson, sendProblem } from '../support/http/problem.js';
import type { Runtime } from '../runtime.js';
import { Receiver } from './receiver.js';

const MAX_CHALLENGE_LENGTH = 2048;

/** The two routes that agents call. */
export function createWebhookRouter(runtime: Runtime): Router {
  const receiver = new Receiver(runtime);
  const router = Router();

  router.post('/webhooks/:id', async (request, response) => {
    const startedAt = performance.now();
    try {
      sendJson(response, 202, { receiptId: await receiver.receive(request.params.id, request) });
      runtime.metrics.ackSeconds.observe((performance.now() - startedAt) / 1000);
    } catch (error) {
      sendProblem(response, error as InboxError);
    }
  });

  router.get('/webhooks/:id', async (request, response) => {
    try {
      await receiver.lookUp(request.params.id);
      const token = new URL(request.url, 'http://inbox').searchParams.get('validationToken');
      if (!token || token.length > MAX_CHALLENGE_LENGTH) {
        const allowed = `1 to ${MAX_CHALLENGE_LENGTH} characters`;
        throw new InboxError(
          'invalid_input',
          `validationToken: must be ${allowed}. To push a notification, use POST.`,
        );
      }
      response.set('x-content-type-options', 'nosniff').type('text/plain').end(token);
    } catch (error) {
      if (!(error instanceof InboxError)) throw error;
      sendProblem(response, error);
    }
  });

  return router;
}
