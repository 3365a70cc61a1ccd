import { readFileSync } from 'node:fs';
import { isIP, type Socket } from 'node:net';
import { checkServerIdentity, type ConnectionOptions, type PeerCertificate } from 'node:tls';
import { AbstractConnector } from 'ioredis';
import { InboxError } from '../../support/errors.js';
import type { RedisAddress } from '../../config/redis-url.js';

/**
 * ioredis listens for a socket's first error only. A TLS socket can have a second, which would end the process.
 * Cluster and Sentinel open sockets that we never see, so the one place to catch them all is the connector.
 */
function hearEverySocketError(): void {
  if (Object.hasOwn(AbstractConnector.prototype, 'stream')) return;
  const sockets = new WeakMap<object, Socket | undefined>();
  Object.defineProperty(AbstractConnector.prototype, 'stream', {
    get(this: object) {
      return sockets.get(this);
    },
    set(this: object, socket: Socket | undefined) {
      socket?.on('error', () => undefined);
      sockets.set(this, socket);
    },
  });
}

function readAuthority(file: string): string {
  let problem = 'holds no certificate';
  try {
    const pem = readFileSync(file, 'utf8');
    if (pem.includes('CERTIFICATE-----')) return pem;
  } catch (error) {
    problem = `gave ${(error as NodeJS.ErrnoException).code}`;
  }
  throw new InboxError('invalid_setting', `REDIS_CA_FILE must be a readable PEM file; ${file} ${problem}`);
}

export function hostNames({ nodes }: RedisAddress): string[] {
  return nodes.map(({ host }) => host).filter((host) => !isIP(host));
}

/**
 * Hosted clusters announce their nodes by IP address, under a certificate for the name in REDIS_URL. So a
 * certificate may be for one of those `names`, or for the address that the node was reached at.
 */
export function tlsOptions(
  address: RedisAddress,
  caFile: string | undefined,
  names = hostNames(address),
): ConnectionOptions | undefined {
  if (!address.tls) return undefined;
  hearEverySocketError();
  return {
    ca: caFile && readAuthority(caFile),
    servername: names[0],
    // Node calls this on the connection's options, and passes the server name in place of the host.
    checkServerIdentity(this: ConnectionOptions, name: string, certificate: PeerCertificate) {
      const errors = [this.host ?? name, ...names].map((each) => checkServerIdentity(each, certificate));
      return errors.includes(undefined) ? undefined : errors[0];
    },
  };
}
