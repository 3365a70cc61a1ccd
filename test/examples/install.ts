// Installs what the examples for other tools import, the generator of Python clients, and Schemathesis.
import { fileURLToPath } from 'node:url';
import { installNode, installPython } from '../frameworks/install.js';

installNode(fileURLToPath(new URL('project', import.meta.url)));
installPython('openapi-client');
installPython('schemathesis');
