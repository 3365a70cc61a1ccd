import request from 'supertest';

export const ALL_RIGHTS = ['read', 'send', 'reply', 'cancel', 'admin'];

/** Makes a key, and gives the function that calls the API with it. That has the key's fields too. */
export async function keyFor({ inbox, url }, options = {}) {
  const { name: _name, ...key } = await inbox.keys.create({ name: 'a key', can: ALL_RIGHTS, ...options });
  const call = (method, path, body?) =>
    request(url)[method](path).auth(key.token, { type: 'bearer' }).send(body);
  return Object.assign(call, key);
}

/** Opens a stream of server-sent events. `ended` resolves when it ends or breaks. */
export async function openEvents(url, token) {
  const response = await fetch(url, { headers: { authorization: `Bearer ${token}` } });
  const stream = { status: response.status, text: '' };
  const read = async () => {
    for await (const text of response.body.pipeThrough(new TextDecoderStream())) stream.text += text;
  };
  return Object.assign(stream, { ended: read().catch(() => {}) });
}
