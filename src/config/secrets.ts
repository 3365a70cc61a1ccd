import { createCipheriv, createDecipheriv, hash, hkdfSync, randomBytes, timingSafeEqual } from 'node:crypto';
import { InboxError } from '../support/errors.js';
import { givenOrGenerated, readGenerated } from './data-folder.js';
import type { Settings } from './settings.js';

const CIPHER = 'aes-256-gcm';

export function hashToken(token: string): string {
  return hash('sha256', token, 'base64url');
}

export function tokenMatches(token: string, hashed: string): boolean {
  return timingSafeEqual(Buffer.from(hashToken(token)), Buffer.from(hashed));
}

export function bearerToken(authorization: string | undefined): string | undefined {
  return /^bearer +(\S+)$/i.exec(authorization ?? '')?.[1];
}

const deriveKey = (secret: string): Buffer => Buffer.from(hkdfSync('sha256', secret, '', 'a2a-inbox', 32));

/** Encrypts what must be read back later: agents' headers and subscribers' signing secrets. */
export class Secrets {
  #key: Buffer | undefined;

  constructor(private readonly settings: Settings) {}

  // Lazy, so that an application that stores no secret needs none.
  get #current(): Buffer {
    return (this.#key ??= deriveKey(givenOrGenerated(this.settings, 'secret')));
  }

  *#candidates(): Generator<Buffer> {
    yield this.#current;
    // A local inbox may have been given its INBOX_SECRET after it had generated one.
    for (const secret of [this.settings.previousSecret, readGenerated(this.settings, 'secret')]) {
      if (secret !== undefined) yield deriveKey(secret);
    }
  }

  /** The result can only be decrypted with the same `owner`, so it cannot be copied to another record. */
  encrypt(text: string, owner: string): string {
    const nonce = randomBytes(12);
    const cipher = createCipheriv(CIPHER, this.#current, nonce).setAAD(Buffer.from(owner));
    const body = Buffer.concat([cipher.update(text), cipher.final()]);
    return Buffer.concat([nonce, cipher.getAuthTag(), body]).toString('base64url');
  }

  decrypt(encrypted: string, owner: string): string {
    const bytes = Buffer.from(encrypted, 'base64url');
    for (const key of this.#candidates()) {
      const decipher = createDecipheriv(CIPHER, key, bytes.subarray(0, 12));
      decipher.setAAD(Buffer.from(owner)).setAuthTag(bytes.subarray(12, 28));
      try {
        return Buffer.concat([decipher.update(bytes.subarray(28)), decipher.final()]).toString();
      } catch {
        // It is not this key's. If none fits, that is thrown below.
        continue;
      }
    }
    throw new InboxError('wrong_secret', `The secrets of ${owner} were stored under another INBOX_SECRET`);
  }
}
