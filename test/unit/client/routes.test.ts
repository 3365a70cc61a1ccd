import { expect, test } from '@jest/globals';
import { addressesFor } from '../../../src/client/routes.js';

const HOME = 'https://gateway.example.com';

test.each([
  ['https://other.example.com/rpc', ['https://other.example.com/rpc']],
  ['http://gateway.example.com/team/billing/rpc', [`${HOME}/team/billing/rpc`]],
  ['http://0.0.0.0:8000/', [`${HOME}/team/billing/`]],
  ['http://[::]:8000/rpc', [`${HOME}/team/billing/rpc`]],
  ['http://localhost:9999/rpc', [`${HOME}/team/billing/rpc`]],
  ['localhost:9999/billing/rpc', [`${HOME}/team/billing/rpc`]],
  ['http://10.1.2.3/rpc', ['http://10.1.2.3/rpc', `${HOME}/team/billing/rpc`]],
  ['http://billing:8080/rpc', ['http://billing:8080/rpc', `${HOME}/team/billing/rpc`]],
  ['rpc', [`${HOME}/team/billing/rpc`]],
  [undefined, [`${HOME}/team/billing`]],
  ['grpc://gateway.example.com', []],
])('behind a gateway, the address %s leads to %j', (given, expected) => {
  const cardUrl = `${HOME}/team/billing/.well-known/agent-card.json`;
  expect(addressesFor(given, `${HOME}/team/billing`, cardUrl).map(({ url }) => url)).toEqual(expected);
});
