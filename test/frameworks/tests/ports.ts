import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { defer } from '../../support/cleanup.js';

/**
 * A loopback port from the system, on which nothing listens. It is one end of an idle connection, so the system
 * gives it to nobody else, and yet a server that is told its number can listen on it.
 */
export async function reservePort() {
  const peer = createServer((socket) => socket.on('error', () => {}).resume());
  await once(peer.listen(0, '127.0.0.1'), 'listening');
  const holder = connect({ host: '127.0.0.1', port: peer.address().port, localAddress: '127.0.0.1' });
  defer(() => void (holder.destroy(), peer.close()));
  await once(holder, 'connect');
  return holder.localPort;
}
