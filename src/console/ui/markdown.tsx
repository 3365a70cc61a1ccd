// Elements are built from the parser's tokens, and only these. Markup in the text stays text, and no image is fetched.
import MarkdownIt, { type Token } from 'markdown-it';
import { h, type ComponentChildren, type VNode } from 'preact';
import { useMemo } from 'preact/hooks';

const MAX_DEPTH = 30;
const parser = new MarkdownIt({ html: false, breaks: true });

/** An agent's headings rank below the page's own. */
const TAGS: Record<string, string> = {
  ...Object.fromEntries(
    'p ul ol li blockquote em strong s table thead tbody tr th td'.split(' ').map((tag) => [tag, tag]),
  ),
  ...Object.fromEntries([1, 2, 3, 4, 5, 6].map((rank) => [`h${rank}`, `h${Math.min(rank + 2, 6)}`])),
};

/** A link to our own origin could only mislead, or open an agent's content in it. */
export function SafeLink({ url, children }: { url: string; children: ComponentChildren }): VNode {
  const isSafe = /^https?:\/\//i.test(url) && URL.canParse(url) && new URL(url).origin !== location.origin;
  if (!isSafe) return <span>{children}</span>;
  return (
    <a href={url} title={url} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  );
}

const MAX_LINKS = 100;

/** Plain text in which each address is a link that reads as where it leads. */
export function Linked({ text }: { text: string }): VNode {
  const pieces = text.split(/(https?:\/\/[^\s<>"]{0,4000}[^\s<>"'.,;:!?)\]])/i);
  const linked = pieces
    .slice(0, 2 * MAX_LINKS)
    .map((piece, index) => (index % 2 ? <SafeLink url={piece}>{piece}</SafeLink> : piece));
  return (
    <>
      {linked}
      {pieces.slice(2 * MAX_LINKS).join('')}
    </>
  );
}

const attribute = (token: Token, name: string): string => String(token.attrGet(name) ?? '');

function leaf(token: Token): ComponentChildren {
  const { type, content, children } = token;
  if (type === 'inline') return build(children ?? []);
  if (type === 'image')
    return <SafeLink url={attribute(token, 'src')}>[Image{content && `: ${content}`}]</SafeLink>;
  if (type === 'code_inline') return <code>{content}</code>;
  if (type === 'fence' || type === 'code_block') return <pre>{content}</pre>;
  if (type === 'softbreak' || type === 'hardbreak') return <br />;
  return type === 'hr' ? <hr /> : content;
}

function branch(token: Token, children: ComponentChildren[]): ComponentChildren {
  const tag = TAGS[token.tag];
  if (token.tag === 'a') return <SafeLink url={attribute(token, 'href')}>{children}</SafeLink>;
  if (!tag || token.hidden) return children;
  if (tag === 'table') return <div class="scrolls">{h(tag, null, children)}</div>;
  const alignment = /right|center/.exec(attribute(token, 'style'))?.[0];
  return h(tag, { class: alignment, start: Number(attribute(token, 'start')) || undefined }, children);
}

function build(tokens: Token[]): ComponentChildren[] {
  const open: [Token, ComponentChildren[]][] = [];
  let current: ComponentChildren[] = [];
  for (const token of tokens) {
    if (token.nesting === 0) current.push(leaf(token));
    else if (token.nesting === 1) {
      open.push([token, current]);
      current = [];
    } else {
      const [opening, outer] = open.pop() as (typeof open)[number];
      // Emphasis can nest without end, and drawing it would overflow the stack.
      if (open.length < MAX_DEPTH) outer.push(branch(opening, current));
      else for (const child of current) outer.push(child);
      current = outer;
    }
  }
  return current;
}

export function Markdown({ text }: { text: string }): VNode {
  const content = useMemo(() => build(parser.parse(text, {})), [text]);
  return (
    <div class="markdown" dir="auto">
      {content}
    </div>
  );
}
