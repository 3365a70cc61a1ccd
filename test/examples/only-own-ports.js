// Loaded before a program under test, this lets it connect only to the loopback ports in OWN_PORTS.
import { Socket } from 'node:net';

const ports = process.env.OWN_PORTS.split(',').map(Number);
const { connect } = Socket.prototype;

Socket.prototype.connect = function (...args) {
  // `net.connect` passes its arguments on as one array.
  const [{ host, port, path }] = args.flat();
  if (host === '127.0.0.1' && ports.includes(Number(port)) && !path) return connect.apply(this, args);
  console.error(`Refused a connection to ${path ?? `${host}:${port}`}`);
  process.nextTick(() => this.destroy(new Error('The test allows no such connection')));
  return this;
};
