import { setMaxListeners } from 'node:events';
import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { checkServerIdentity, type ConnectionOptions, type PeerCertificate } from 'node:tls';
import type { RedisAddress } from '../../config/redis-url.js';
import { InboxError } from '../../support/errors.js';

/**
 * ioredis listens for a socket's first error only. A TLS socket can have a second, which would end the process.
 * Node keeps an error listener on every socket that is given a signal, so each gets this one, which never aborts.
 * An option is the only way to reach the sockets that Cluster and Sentinel open by themselves.
 */
const NEVER = new AbortController().signal;
setMaxListeners(0, NEVER);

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
): (ConnectionOptions & { signal: AbortSignal }) | undefined {
  if (!address.tls) return undefined;
  return {
    signal: NEVER,
    ca: caFile && readAuthority(caFile),
    servername: names[0],
    // Node calls this on the connection's options, and passes the server name in place of the host.
    checkServerIdentity(this: ConnectionOptions, name: string, certificate: PeerCertificate) {
      const errors = [this.host ?? name, ...names].map((each) => checkServerIdentity(each, certificate));
      return errors.includes(undefined) ? undefined : errors[0];
    },
  };
}
