import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { call, hasCode } from '../data/api.js';
import { setToken, signOutReason } from '../data/session.js';
import { Field, Form, type Fields } from '../ui/forms.js';

const REFUSED = 'That is not this inbox’s API token, nor one of its keys.';

async function signIn({ token = '' }: Fields): Promise<void> {
  const given = token.trim();
  // No header could carry it.
  if (/[^ -ÿ]/.test(given)) throw new Error(REFUSED);
  try {
    await call('/keys/current', {}, given);
  } catch (error) {
    if (hasCode(error, 'unauthorized')) throw new Error(REFUSED);
    // The token was checked before Redis was asked, and an outage is a good time to look inside.
    if (!hasCode(error, 'redis_unavailable')) throw error;
  }
  setToken(given);
}

export function SignInPage(): VNode {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    document.title = 'Sign in · a2a-inbox';
    input.current?.focus();
  }, []);
  return (
    <main class="sign-in">
      <img src="/console/assets/icon.svg" alt="" />
      <h1>Sign in to a2a-inbox</h1>
      <div class="card padded">
        <Form submit="Sign in" onSubmit={signIn}>
          {signOutReason.value && <div class="notice warn">{signOutReason.value}</div>}
          <Field label="API token or key">
            <input ref={input} name="token" type="password" autocomplete="current-password" required />
          </Field>
        </Form>
      </div>
      <p class="muted">
        Use a key, or <code>INBOX_API_TOKEN</code>. If you have not set that, the token is in{' '}
        <code>.a2a-inbox/api-token</code>.
      </p>
    </main>
  );
}
