import type { VNode } from 'preact';
import type { Page as ListPage } from '../../support/paging.js';
import type { GroupRecord, GroupState, Outcome } from '../../tasks/outcomes.js';
import { get, getFilled, hasCode, path, send } from '../data/api.js';
import { useResource } from '../data/hooks.js';
import { clip, count, momentOf, plural, sentence } from '../format.js';
import { navigate, pageUrl } from '../router.js';
import { DialogButton } from '../ui/dialogs.js';
import { Filters } from '../ui/filters.js';
import { Card, Facts, Page, Some } from '../ui/layout.js';
import { AgentName, Ago, Badge, LabelLinks, pairsOf, type Tone } from '../ui/marks.js';
import { Json } from '../ui/parts.js';
import { Empty, Loaded } from '../ui/states.js';
import { Pager, Table, type Column } from '../ui/table.js';
import { inPageWords } from '../words.js';

const GROUP_TONES: Record<GroupState, Tone> = {
  open: 'busy',
  completed: 'good',
  failed: 'bad',
  overdue: 'warn',
  canceled: 'plain',
};

/** In the order in which they deserve attention. */
const MEMBER_MARKS: Record<Outcome['state'], [Tone, string]> = {
  question: ['warn', 'asking'],
  unknown: ['warn', 'unknown'],
  failed: ['bad', 'failed'],
  open: ['busy', 'open'],
  completed: ['good', 'completed'],
  canceled: ['plain', 'canceled'],
};
const ORDER = Object.keys(MEMBER_MARKS) as Outcome['state'][];

const groupPath = (id: string): string => path`/groups/${id}`;

function tally({ members }: GroupRecord): string {
  const byState = Map.groupBy(Object.values(members), ({ state }) => state);
  return ORDER.filter((state) => byState.has(state))
    .map((state) => `${count(byState.get(state)?.length ?? 0)} ${MEMBER_MARKS[state][1]}`)
    .join(' · ');
}

function GroupBadge({ group: { state } }: { group: GroupRecord }): VNode {
  return <Badge tone={GROUP_TONES[state]}>{sentence(state)}</Badge>;
}

const COLUMNS: Column<GroupRecord>[] = [
  {
    name: 'Group',
    kind: 'main',
    cell: (group) => (
      <>
        <div class="line">
          <a class="title ellipsis" href={pageUrl.group(group.id)}>
            {group.id}
          </a>
          <LabelLinks pairs={pairsOf(group.labels).slice(0, 2)} list={pageUrl.groups} />
        </div>
        <small>{tally(group)}</small>
      </>
    ),
  },
  { name: 'State', cell: (group) => <GroupBadge group={group} /> },
  { name: 'Members', kind: 'number', cell: ({ members }) => count(Object.keys(members).length) },
  { name: 'Made', kind: 'number', cell: ({ createdAt }) => <Ago at={createdAt} /> },
];

/** The text is a whole id, or else a label. */
async function findGroups(
  search: string,
  state: string,
  cursor: string | null,
): Promise<ListPage<GroupRecord>> {
  const named =
    search && pageUrl.group(search)
      ? await get<GroupRecord>(groupPath(search), { content: false }).catch((error: unknown) =>
          hasCode(error, 'not_found') ? undefined : Promise.reject(error as Error),
        )
      : undefined;
  if (named || (search && !/^[^:]+:/.test(search)))
    return { items: named && named.state === (state || named.state) ? [named] : [], nextCursor: null };
  return getFilled('/groups', { state, label: search, cursor, content: false, limit: 25 });
}

export function GroupsPage({ query }: { query: URLSearchParams }): VNode {
  const filter = { search: query.get('search') ?? '', state: query.get('state') ?? '' };
  const cursor = query.get('cursor');
  const resource = useResource(query.toString(), () => findGroups(filter.search, filter.state, cursor));
  const empty =
    query.size > 0 ? (
      <Empty title="No group matches">
        <a href={pageUrl.groups()}>Show all groups</a>
      </Empty>
    ) : (
      <Empty title="No groups yet">
        A group is some sends with one ending. Your code makes one with <code>inbox.groups.create()</code>.
      </Empty>
    );
  return (
    <Page title="Groups">
      <Filters
        filter={filter}
        href={pageUrl.groups}
        states={Object.keys(GROUP_TONES)}
        placeholder="A whole id, or a label as key:value"
      />
      <div class="card">
        <Loaded from={resource}>
          {({ items, nextCursor }) => (
            <>
              <Table rows={items} keyOf={({ id }) => id} columns={COLUMNS} empty={empty} />
              <Pager
                cursor={cursor}
                next={nextCursor}
                href={(cursor) => pageUrl.groups({ ...filter, cursor })}
              />
            </>
          )}
        </Loaded>
      </div>
    </Page>
  );
}

/** A result is most often Markdown, which reads badly when it is run together. */
const firstLine = (text: string): string => /[^\s#].*/.exec(text.slice(0, 1000))?.[0] ?? '';

function Member({ name, outcome }: { name: string; outcome: Outcome }): VNode {
  const { state, agent, taskId, messageId, question, reason, text, files } = outcome;
  const [tone, mark] = MEMBER_MARKS[state];
  const isUnsent = taskId === undefined && state !== 'completed';
  const said =
    question ??
    (reason && inPageWords(reason)) ??
    (firstLine(text) || (files.length > 0 ? plural(files.length, 'file') : ''));
  return (
    <li>
      <div>
        <a
          class="title"
          href={isUnsent ? pageUrl.sends({ agent, search: messageId }) : pageUrl.task(agent, taskId)}
        >
          {name}
        </a>{' '}
        <span class="muted">
          · <AgentName name={agent} />
        </span>
        <small class="clamped" dir="auto">
          {clip(said, 300) || (isUnsent && 'The agent has not taken it yet')}
        </small>
      </div>
      <Badge tone={tone}>{sentence(mark)}</Badge>
    </li>
  );
}

function Actions({ group: { id, state, members } }: { group: GroupRecord }): VNode {
  const left = Object.values(members).filter((member) =>
    ['open', 'question', 'unknown'].includes(member.state),
  ).length;
  const erase = async (): Promise<void> => {
    await send('DELETE', groupPath(id));
    if (location.pathname === pageUrl.group(id)) navigate(pageUrl.groups());
  };
  return (
    <>
      {state !== 'open' && (
        <DialogButton
          right="admin"
          label="Erase"
          title="Erase this group?"
          submit="Erase the group"
          isDangerous
          onSubmit={erase}
        >
          <p>The group and its event are erased. Its members’ tasks stay.</p>
        </DialogButton>
      )}
      {(state === 'open' || left > 0) && (
        <DialogButton
          right="cancel"
          label="Cancel group"
          title="Cancel this group?"
          submit="Cancel the group"
          isDangerous
          onSubmit={() => send('POST', `${groupPath(id)}/cancel`)}
        >
          <p>
            Every member that has not ended is canceled: {count(left)} now. What has been completed stays.
          </p>
        </DialogButton>
      )}
    </>
  );
}

function Group({ group }: { group: GroupRecord }): VNode {
  const { members, until, cancelRest, deadlineAt, createdAt, endedAt, labels, data } = group;
  const sorted = Object.entries(members).sort(
    ([, a], [, b]) => ORDER.indexOf(a.state) - ORDER.indexOf(b.state),
  );
  return (
    <div class="columns">
      <Card title="Members" note={tally(group)}>
        <ul class="rows">
          <Some of={sorted} step={50}>
            {([name, outcome]) => <Member key={name} name={name} outcome={outcome} />}
          </Some>
        </ul>
      </Card>
      <Card title="Details">
        <Facts
          facts={{
            Completes: until === 'all' ? 'When all have completed' : 'When one has completed',
            'The rest': cancelRest ? 'Are canceled when it ends' : 'Go on when it ends',
            Made: momentOf(createdAt),
            Deadline: deadlineAt && momentOf(deadlineAt),
            Ended: endedAt && momentOf(endedAt),
            Labels: pairsOf(labels).length > 0 && (
              <LabelLinks pairs={pairsOf(labels)} list={pageUrl.groups} />
            ),
            'Your data': data !== undefined && <Json value={data} name="data" maxCharacters={1000} />,
          }}
        />
      </Card>
    </div>
  );
}

export function GroupPage({ id }: { id: string }): VNode {
  // Results can be large, so they are read again only when the group has changed.
  const resource = useResource<{ version: string; group: GroupRecord }>(id, async (last) => {
    const version = JSON.stringify(await get(groupPath(id), { content: false }));
    return last?.version === version ? last : { version, group: await get(groupPath(id)) };
  });
  const group = resource.data?.group;
  return (
    <Page
      title={clip(id, 100)}
      trail={[['Groups', pageUrl.groups()]]}
      summary={group && <GroupBadge group={group} />}
      actions={group && <Actions group={group} />}
    >
      <Loaded from={resource}>{(loaded) => <Group group={loaded.group} />}</Loaded>
    </Page>
  );
}
