// Installs what the examples for other tools import, and the generator of Python clients.
import { fileURLToPath } from 'node:url';
import { installNode, installPython } from '../frameworks/install.js';

installNode(fileURLToPath(new URL('project', import.meta.url)));
installPython('openapi-client');
