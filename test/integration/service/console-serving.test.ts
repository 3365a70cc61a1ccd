import { describe, expect, test } from '@jest/globals';
import request from 'supertest';
import { startInbox } from '../../support/inbox.js';

describe('serving the console', () => {
  test('every page is the same document, with no token needed and a strict policy', async () => {
    const { url } = await startInbox();
    const home = await request(url).get('/console').expect(200).expect('content-type', /html/);
    for (const path of [
      '/console/',
      '/console/tasks?state=open',
      '/console/agents/a/tasks/a%2Fb.js',
      '/console/%E0',
    ])
      expect((await request(url).get(path).expect(200)).text).toBe(home.text);

    expect(home.headers['content-security-policy'].split(';')).toEqual([
      "default-src 'none'",
      "script-src 'self'",
      "style-src 'self'",
      "img-src 'self'",
      "connect-src 'self'",
      "base-uri 'none'",
      "form-action 'none'",
      "frame-ancestors 'none'",
      "require-trusted-types-for 'script'",
      "trusted-types 'none'",
    ]);
    expect(home.headers).toMatchObject({
      'x-content-type-options': 'nosniff',
      'referrer-policy': 'no-referrer',
    });
  });

  test("the files that it names are its own, and the libraries' licences come with them", async () => {
    const { url } = await startInbox();
    const { text } = await request(url).get('/console');
    const files = [...text.matchAll(/(?:src|href)="([^"]+)"/g)].map(([, file]) => file);
    expect(files).toHaveLength(3);
    for (const file of files) await request(url).get(file).expect(200);
    expect((await request(url).get('/console/assets/licenses.txt')).text).toMatch(/preact[^]+MIT License/i);
  });

  test('a missing file, a file outside its folder and a POST are not found', async () => {
    const { url } = await startInbox();
    await request(url).get('/console/assets/missing.js').expect(404);
    await request(url).get('/console/assets/..%2F..%2Fsrc%2Findex.js').expect(404);
    await request(url).post('/console').expect(404);
  });

  test('only the api role serves it', async () => {
    const { url } = await startInbox({ roles: ['ingest', 'worker'] });
    await request(url).get('/console').expect(404);
  });
});
