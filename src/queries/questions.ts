import type { Store } from '../redis/store.js';
import { idInEntry } from '../redis/stores/indexes.js';
import type { IndexFilter, IndexPage } from '../redis/stores/subjects/task-index.js';
import { openQuestion } from '../tasks/head.js';
import { collect } from './collect.js';
import { foundAmong } from './search.js';

export const subjectOfQuestion = (entry: string): string => idInEntry(idInEntry(entry));

/** The record shows a question as open until a worker has applied the news of its reply. */
async function isUnanswered({ subjects, requests }: Store, subject: string): Promise<boolean> {
  const head = await subjects.head(subject);
  const question = head && openQuestion(head);
  if (question === undefined) return false;
  const reply = (await requests.answerTo(subject, question))?.record;
  return !reply || reply.status === 'failed' || reply.message !== undefined;
}

interface QuestionFilter extends IndexFilter {
  search?: string;
  /** Of the task's `createdAt`. */
  isInTime: (createdAt: number) => boolean;
}

/** The tasks that have an open question, longest wait first. */
export function findQuestions(
  store: Store,
  { search, isInTime, ...filter }: QuestionFilter,
  limit: number,
  after: string | undefined,
): Promise<IndexPage> {
  return collect(limit, after, async (count, from) => {
    const stretch = await store.taskIndex.questions(filter, count, from);
    const entries = stretch.entries.filter((entry) => isInTime(parseInt(idInEntry(entry))));
    const subjects = entries.map(subjectOfQuestion);
    const found = search === undefined ? new Set(subjects) : await foundAmong(store, subjects, search);
    const areOpen = await Promise.all(
      subjects.map(async (subject) => found.has(subject) && isUnanswered(store, subject)),
    );
    return { entries: entries.filter((_, index) => areOpen[index]), next: stretch.next };
  });
}
