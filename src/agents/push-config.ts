/**
 * A webhook as an agent on A2A 1.0 is given it. It fits the official SDK's `TaskPushNotificationConfig`, whose type
 * demands two more fields. Those are getters, so that they stay out of its JSON and do not overwrite yours in a spread.
 */
export class PushNotificationConfig {
  constructor(
    public id: string,
    public url: string,
    public token: string,
    public authentication: { scheme: string; credentials: string } | undefined,
  ) {
    if (token === '') Object.defineProperty(this, 'token', { enumerable: false });
    // An agent with `jwt` fills in its own.
    if (authentication?.credentials === '')
      Object.defineProperty(authentication, 'credentials', { enumerable: false });
  }

  get tenant(): string {
    return '';
  }

  get taskId(): string {
    return '';
  }
}
