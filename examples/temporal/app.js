// A Temporal workflow that waits for two A2A tasks. Kill it and start it again: nothing is lost or sent twice.
// It needs a running inbox, a Temporal server, and: npm install @temporalio/{activity,client,worker,workflow}
// Usage: node app.js <agent URL> <city>
import { fileURLToPath } from 'node:url';
import { activityInfo } from '@temporalio/activity';
import { Client, Connection, WorkflowNotFoundError } from '@temporalio/client';
import { NativeConnection, Worker } from '@temporalio/worker';
import { createInbox } from 'a2a-inbox';

const [url, city] = process.argv.slice(2);
const address = process.env.TEMPORAL_ADDRESS ?? '127.0.0.1:7233';
const client = new Client({ connection: await Connection.connect({ address }) });
const inbox = await createInbox();
await inbox.agents.set('travel', { url });
const labels = { engine: 'temporal' };

// The group's id is the run's, so an activity that is tried again sends nothing more.
async function startTasks(members) {
  const { workflowId, runId } = activityInfo().workflowExecution;
  await inbox.groups.create(runId, { members, labels, data: { workflowId }, deadlineMs: 86_400_000 });
}

async function wake({ group, data }) {
  try {
    await client.workflow.getHandle(data.workflowId, group.id).signal('ended', group);
  } catch (error) {
    // An event can come again after its workflow has ended.
    if (!(error instanceof WorkflowNotFoundError)) throw error;
  }
}
await inbox.subscribe('temporal', { 'group.ended': wake }, { labels });

const connection = await NativeConnection.connect({ address });
const workflowsPath = fileURLToPath(new URL('workflow.js', import.meta.url));
const worker = await Worker.create({
  connection,
  taskQueue: 'trips',
  workflowsPath,
  activities: { startTasks },
});
const run = await client.workflow.start('trip', {
  args: [city],
  taskQueue: 'trips',
  workflowId: `trip-${city}`,
  workflowIdConflictPolicy: 'USE_EXISTING',
});
console.log('Booked:', await worker.runUntil(run.result()));
await Promise.all([inbox.close(), connection.close()]);
