import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import type { Environment } from './env-file.js';
import { parseRedisUrl } from './redis-url.js';

/**
 * One `.env` serves the containers and programs on their host. A service with the host's address would wait for Redis
 * for ever, or archive to a folder that goes with its container.
 */
export function hostOnlyAddresses(
  { redis, archiveUrl }: { redis?: string; archiveUrl?: string },
  env: Environment,
): string[] {
  if (!env.INBOX_UNDER_COMPOSE) return [];
  const problems: string[] = [];
  const { nodes = [], socket } = (redis !== undefined && parseRedisUrl(redis)) || {};
  const isLocal = nodes.some(({ host }) => /^(localhost|127(\.\d+){3}|::1)$/i.test(host));
  if (!env.CONTAINER_REDIS_URL && (isLocal || (socket !== undefined && !existsSync(socket))))
    problems.push(
      'REDIS_URL names the host, which a container cannot reach that way. Add CONTAINER_REDIS_URL=redis://redis:6379, or another address, to .env',
    );
  if (archiveUrl && /^file:/i.test(archiveUrl) && !existsSync(fileURLToPath(archiveUrl)))
    problems.push(
      'INBOX_ARCHIVE_URL names a folder that the container does not have. Mount it, or add CONTAINER_ARCHIVE_URL=file:///archive to .env',
    );
  return problems;
}
