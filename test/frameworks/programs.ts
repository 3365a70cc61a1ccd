// How a server of each language is installed and started.
import { CACHE, installGo, installJava, installNode, installPython, NODE, SOURCES } from './install.js';

export interface Program {
  install(): void;
  /** The command line. The port is in `PORT` too. */
  command(port: number): string[];
}

/** The environment of every server. */
export const SERVER_ENV = {
  PYTHONPATH: `${SOURCES}/python`,
  PYTHONPYCACHEPREFIX: `${CACHE}/bytecode`,
  // No telemetry, no version checks, and no search for a cloud's credentials.
  AGENT_FRAMEWORK_USER_AGENT_DISABLED: 'true',
  AWS_EC2_METADATA_DISABLED: 'true',
  LANGGRAPH_CLI_NO_ANALYTICS: '1',
  LANGGRAPH_NO_VERSION_CHECK: 'true',
  LANGSMITH_API_KEY: '',
  LANGSMITH_TRACING: 'false',
  MASTRA_TELEMETRY_DISABLED: '1',
  METADATA_SERVER_DETECTION: 'none',
  NO_GCE_CHECK: 'true',
  OTEL_SDK_DISABLED: 'true',
};

export const python = (lock: string, file: string, ...flags: string[]): Program => ({
  install: () => installPython(lock),
  command: () => [`${CACHE}/${lock}/bin/python`, `${SOURCES}/python/${file}`, ...flags],
});

export const langgraph = (): Program => ({
  install: () => installPython('langgraph'),
  command: (port) => [
    `${CACHE}/langgraph/bin/langgraph`,
    'dev',
    `--config=${SOURCES}/python/langgraph.json`,
    `--port=${port}`,
    '--no-browser',
    '--no-reload',
    // Its help names this as the default, but without the flag it runs one task at a time.
    '--n-jobs-per-worker=10',
  ],
});

export const node = (file: string): Program => ({
  install: () => installNode(),
  command: () => [NODE, `${SOURCES}/node/${file}`],
});

export const go = (...flags: string[]): Program => ({
  install: installGo,
  command: () => [`${CACHE}/go/server`, ...flags],
});

export const java = (): Program => ({
  install: installJava,
  command: () => ['java', '-jar', `${CACHE}/java/quarkus-app/quarkus-run.jar`],
});
