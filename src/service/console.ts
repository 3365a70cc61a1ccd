import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import express, { Router } from 'express';
import helmet from 'helmet';
import { InboxError } from '../support/errors.js';

// Found from the package's root, which is the same whether this file runs from src or from dist.
const ROOT = join(dirname(createRequire(import.meta.url).resolve('a2a-inbox/package.json')), 'dist/console');

const protect = helmet({
  contentSecurityPolicy: {
    useDefaults: false,
    directives: {
      defaultSrc: ["'none'"],
      scriptSrc: ["'self'"],
      styleSrc: ["'self'"],
      imgSrc: ["'self'"],
      connectSrc: ["'self'"],
      baseUri: ["'none'"],
      formAction: ["'none'"],
      frameAncestors: ["'none'"],
      // With no policy allowed, the browser refuses to turn any string into markup.
      requireTrustedTypesFor: ["'script'"],
      trustedTypes: ["'none'"],
    },
  },
  // HSTS applies to the whole host, so that choice is left to whoever terminates TLS.
  strictTransportSecurity: false,
  xFrameOptions: { action: 'deny' },
});

/** Serves the console's files. They hold no data, so they need no token. Mount it at `/console`. */
export function createConsoleRouter(): Router {
  return Router()
    .use(protect)
    .use('/assets', express.static(join(ROOT, 'assets'), { index: false, redirect: false }))
    .use(({ method, path }, response, next) => {
      if (!['GET', 'HEAD'].includes(method) || path.startsWith('/assets/')) return next();
      // Every page is the same file, which reads its URL.
      response.sendFile('index.html', { root: ROOT }, (error?: NodeJS.ErrnoException) => {
        if (error?.code === 'ENOENT')
          next(new InboxError('not_found', 'The console is not built; run "npm run build"'));
        else if (error && !response.headersSent) next(error);
      });
    });
}
