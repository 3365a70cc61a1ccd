import type { Route } from '../route.js';
import { accessRoutes } from './access.js';
import { agentRoutes } from './agents.js';
import { conversationRoutes } from './conversations.js';
import { groupRoutes } from './groups.js';
import { requestRoutes } from './requests.js';
import { fileRoutes } from './files.js';
import { subscriberRoutes } from './subscribers.js';
import { taskRoutes } from './tasks.js';

export const ROUTES: Route[] = [
  ...agentRoutes,
  ...taskRoutes,
  ...fileRoutes,
  ...conversationRoutes,
  ...requestRoutes,
  ...groupRoutes,
  ...subscriberRoutes,
  ...accessRoutes,
];
