const BASE64 = /^[\w+/-]*=*$/;
/** An escape that the next piece completes. */
const OPEN_ESCAPE = /\\(u[\da-f]{0,3})?$/i;

function unescaped(json: string): string | undefined {
  try {
    // A bare tab is not JSON, though it would pass as white space below.
    return json.includes('\\') || json.includes('\t') ? (JSON.parse(`"${json}"`) as string) : json;
  } catch {
    return undefined;
  }
}

/** Decodes the inside of a JSON string of base64 a piece at a time. Senders differ in alphabet, escapes and line breaks. */
export class Base64Pieces {
  #escape = '';
  /** Letters that do not make a group of four yet. */
  #letters = '';
  #isPadded = false;

  /** Undefined if the string is not base64. */
  add(piece: string): Buffer | undefined {
    const json = this.#escape + piece;
    this.#escape = OPEN_ESCAPE.exec(json.slice(-5))?.[0] ?? '';
    let text = unescaped(json.slice(0, json.length - this.#escape.length));
    if (text === undefined) return undefined;
    if (!BASE64.test(text) && !BASE64.test((text = text.replace(/[ \t\r\n]/g, '')))) return undefined;
    const padding = text.indexOf('=');
    const added = padding < 0 ? text : text.slice(0, padding);
    if (this.#isPadded && added !== '') return undefined;
    this.#isPadded ||= padding >= 0;

    const letters = this.#letters + added;
    const whole = letters.length - (letters.length % 4);
    this.#letters = letters.slice(whole);
    return Buffer.from(letters.slice(0, whole), 'base64');
  }

  /** The last bytes. Undefined if the string stops within an escape. */
  end(): Buffer | undefined {
    return this.#escape === '' ? Buffer.from(this.#letters, 'base64') : undefined;
  }
}
