import type { ComponentChildren, VNode } from 'preact';

export interface Column<Row> {
  name: string;
  cell: (row: Row) => ComponentChildren;
  /** `main` takes the spare width, and leads the row in a narrow window. */
  kind?: 'main' | 'number' | 'actions' | 'pick';
}

interface TableProps<Row> {
  rows: Row[];
  keyOf: (row: Row) => string;
  columns: Column<Row>[];
  empty?: VNode;
}

export function Table<Row>({ rows, keyOf, columns, empty }: TableProps<Row>): VNode | undefined {
  if (rows.length === 0) return empty;
  return (
    <table>
      <thead>
        <tr>
          {columns.map(({ name, kind }) => (
            <th key={name} scope="col" class={kind}>
              <span class={kind === 'actions' || kind === 'pick' ? 'unseen' : undefined}>{name}</span>
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={keyOf(row)}>
            {columns.map(({ name, kind, cell }) => (
              <td key={name} class={kind} data-name={name}>
                {cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

interface PagerProps {
  cursor: string | null;
  next: string | null;
  href: (cursor: string | null) => string;
  /** For a list that is not newest first. */
  words?: [first: string, next: string];
}

export function Pager({ cursor, next, href, words = ['Newest', 'Older'] }: PagerProps): VNode | null {
  if (!cursor && !next) return null;
  return (
    <nav class="pager" aria-label="Pages">
      {cursor && <a href={href(null)}>← {words[0]}</a>}
      {next && (
        <a rel="next" href={href(next)}>
          {words[1]} →
        </a>
      )}
    </nav>
  );
}
