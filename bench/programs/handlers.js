export default {
  bench: { '*': ({ status, artifact = status?.message }) => globalThis.onHandled(artifact?.parts[0]?.text) },
};
