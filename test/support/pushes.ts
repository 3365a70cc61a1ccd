// Bodies in the form of A2A 1.0.

const wireState = (state) => `TASK_STATE_${state.toUpperCase().replace('-', '_')}`;

/** The timestamp `second` seconds into a fixed day. */
export const at = (second) => new Date(Date.UTC(2026, 0, 1) + second * 1000).toISOString();

export const said = (text, messageId?) => ({ messageId, role: 'ROLE_AGENT', parts: [{ text }] });

function statusOf(state, { second, text, messageId }) {
  return {
    state: wireState(state),
    timestamp: second === undefined ? undefined : at(second),
    message: text === undefined ? undefined : said(text, messageId),
  };
}

export function status(taskId, state, { contextId = 'ctx', metadata, ...rest } = {}) {
  return { statusUpdate: { taskId, contextId, status: statusOf(state, rest), metadata } };
}

export function artifact(taskId, text, { artifactId = 'out', name, contextId = 'ctx', ...flags } = {}) {
  return {
    artifactUpdate: { taskId, contextId, artifact: { artifactId, name, parts: [{ text }] }, ...flags },
  };
}

export const chunk = (taskId, text, options = {}) => artifact(taskId, text, { append: true, ...options });

/** `artifacts` maps an artifact's id to the texts of its parts. */
export function snapshot(id, state, { contextId = 'ctx', artifacts = {}, history, ...rest } = {}) {
  const listed = Object.entries(artifacts).map(([artifactId, texts]) => ({
    artifactId,
    parts: texts.map((text) => ({ text })),
  }));
  return { task: { id, contextId, status: statusOf(state, rest), artifacts: listed, history } };
}

export const typesOf = (events) => events.map(({ type }) => type);

export const terminalOf = (events) =>
  events.filter(({ type }) => /^task\.(completed|failed|canceled|rejected)$/.test(type));

/** Each artifact's text, by its id. */
export const textsOf = ({ artifacts }) =>
  Object.fromEntries(
    artifacts.map(({ artifactId, parts }) => [artifactId, parts.map(({ text = '' }) => text).join('')]),
  );
