export default {
  bench: { '*': (event) => globalThis.onHandled(event.status?.message?.parts[0].text) },
};
