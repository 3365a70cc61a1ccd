import { register } from 'node:module';

register('./hooks.js', import.meta.url);
process.setSourceMapsEnabled(true);
// A test that failed half way may have left sockets open.
process.on('disconnect', () => process.exit());
