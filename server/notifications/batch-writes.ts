import DataLoader from "dataloader";

/** Batches the rows that arrive during a write into the next. A commit per row dominated the time to drain a backlog. */
export function batchWrites<Row>(write: (rows: Row[]) => Promise<unknown>) {
  let lastWrite: Promise<unknown> = Promise.resolve();
  const writeAll = (lists: readonly Row[][]) => {
    lastWrite = write(lists.flat());
    return lastWrite.then(() => lists);
  };
  const batchScheduleFn = (dispatch: () => void) => void lastWrite.catch(() => {}).then(() => setImmediate(dispatch));
  const loader = new DataLoader(writeAll, { cache: false, batchScheduleFn });
  return async (rows: Row[]) => void (await loader.load(rows));
}
