/** Anything that runs in the background until it is told to stop. */
export interface Running {
  stop(): Promise<void>;
}

export async function stopAll(running: Running[]): Promise<void> {
  await Promise.all(running.map((each) => each.stop()));
}
