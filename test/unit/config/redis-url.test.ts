import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { readSettings } from '../../../src/config/settings.js';
import { parseRedisUrl } from '../../../src/config/redis-url.js';

const node = (host, port) => ({ host, port });
const single = { topology: 'single', nodes: [node('h', 6379)], tls: false, db: 0 };

test.each([
  ['redis://h', single],
  ['REDIS://h/', single],
  ['rediss://h:6380/2', { ...single, nodes: [node('h', 6380)], tls: true, db: 2 }],
  ['redis://[::1]:7000', { ...single, nodes: [node('::1', 7000)] }],
  ['redis://:pw@h', { ...single, password: 'pw' }],
  ['redis://app:pw@h', { ...single, username: 'app', password: 'pw' }],
  ['redis://:p%40ss%2F@h', { ...single, password: 'p@ss/' }],
  ['redis://:p@s:s/?#100%@h', { ...single, password: 'p@s:s/?#100%' }],
  ['unix:///run/redis.sock', { topology: 'single', nodes: [], socket: '/run/redis.sock', tls: false }],
  [
    'rediss+cluster://:pw@a:7000, b',
    { topology: 'cluster', nodes: [node('a', 7000), node('b', 6379)], tls: true, password: 'pw', db: 0 },
  ],
  [
    'redis+sentinel://a,b:5000/main/3',
    {
      topology: 'sentinel',
      nodes: [node('a', 26_379), node('b', 5000)],
      tls: false,
      masterName: 'main',
      db: 3,
    },
  ],
])('reads %s', (url, address) => {
  expect(parseRedisUrl(url)).toEqual(address);
});

test.each([
  'h:6379',
  'http://h',
  'redis://',
  'redis://h:0',
  'redis://h:65536',
  'redis://h:port',
  'redis://h/one',
  'redis://h/1/2',
  'redis://h?tls=true',
  'redis://a,b',
  'redis+cluster://a,',
  'redis+cluster://a/1',
  'redis+sentinel://a',
  'unix://relative.sock',
])('refuses %s', (url) => {
  expect(parseRedisUrl(url)).toBeUndefined();
});

test('any password survives, percent-encoded', () => {
  fc.assert(
    fc.property(fc.string({ minLength: 1, unit: 'grapheme' }), (password) => {
      expect(parseRedisUrl(`redis://:${encodeURIComponent(password)}@h`)).toEqual({ ...single, password });
    }),
    { seed: 1 },
  );
});

test('a refused URL is answered with the allowed forms, and is not quoted', () => {
  const read = () => readSettings({}, { REDIS_URL: 'redis://:hunter2@a,b' });
  expect(read).toThrow(/^REDIS_URL must be redis:.*redis\+cluster:.*redis\+sentinel:/);
  expect(read).not.toThrow('hunter2');
});
