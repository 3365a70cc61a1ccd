import { useState } from 'preact/hooks';
import type { Part } from '../../protocol/model.js';
import type { RequestRecord } from '../../tasks/records.js';
import { ApiError, hasCode, send } from './api.js';

export type Content = { text: string } | { approve: boolean } | { parts: Part[] };

export interface Draft {
  text: string;
  setText: (text: string) => void;
  messageId: string;
  /** The last message that was sent. */
  sent?: RequestRecord;
  /** An earlier try may have reached the agent, so only the user can decide to send it again. */
  isInDoubt: boolean;
  /** Posts the text, or `content` in its place. However often that is tried, the agent gets it once, unless `force` is among the fields. */
  post: (
    url: string,
    fields?: { force?: boolean; inReplyTo?: string },
    content?: Content,
  ) => Promise<RequestRecord>;
  clear: () => void;
}

/** `crypto.randomUUID` is missing over plain HTTP. */
const newId = (): string => `console-${crypto.getRandomValues(new BigUint64Array(2)).join('-')}`;

const blank = (): Pick<Draft, 'text' | 'messageId' | 'isInDoubt' | 'sent'> => ({
  text: '',
  messageId: newId(),
  isInDoubt: false,
});

/** A message that is being written. It keeps one `messageId` until it has been sent, or is known not to have been. */
export function useDraft(): Draft {
  const [draft, setDraft] = useState(blank);
  const change = (fields: Partial<typeof draft>): void => setDraft((current) => ({ ...current, ...fields }));
  const clear = (): void => setDraft(blank);

  const post: Draft['post'] = async (url, fields = {}, content = { text: draft.text }) => {
    const { text, messageId } = draft;
    if ('text' in content && content.text.trim() === '') throw new Error('Type something to send.');
    const attempt = (id: string): Promise<RequestRecord> =>
      send('POST', url, { ...content, messageId: id, ...fields });
    try {
      const request = await attempt(messageId).catch((error: unknown) => {
        if (!fields.force || !hasCode(error, 'message_conflict')) throw error;
        const renewed = newId();
        change({ messageId: renewed });
        return attempt(renewed);
      });
      // What has been typed meanwhile is a new message.
      setDraft((current) => ({ ...blank(), sent: request, text: current.text === text ? '' : current.text }));
      return request;
    } catch (error) {
      const status = (error as ApiError).request?.status;
      if (status === 'failed') change({ messageId: newId(), isInDoubt: false });
      if (status === 'unknown') change({ isInDoubt: true });
      if (!hasCode(error, 'message_conflict')) throw error;
      change({ isInDoubt: true });
      throw new Error('An earlier wording of this message has been sent already.');
    }
  };
  return { ...draft, setText: (text) => change({ text }), post, clear };
}
