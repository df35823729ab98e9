import { ReadableStream } from "node:stream/web";
import { formatCsvHeader, formatCsvLines } from "../../common/csv.js";
import type { Page } from "../../common/schemas/common.js";
import type { RequestView } from "../../common/schemas/requests.js";

/** Excel's limit is 32,767 characters, and it continues a longer cell in a new row, where it could start a formula. */
const MAX_CELL_LENGTH = 5000;

const COLUMNS: Record<string, (request: RequestView) => string | number | null | undefined> = {
  id: ({ id }) => id,
  createdAt: ({ createdAt }) => createdAt,
  action: ({ action }) => action,
  tier: ({ tier }) => tier,
  title: ({ display }) => (typeof display?.title === "string" ? display.title : undefined),
  subject: ({ subject }) => subject,
  requester: ({ requester }) => requester,
  status: ({ status }) => status,
  outcome: ({ outcome }) => outcome,
  rule: ({ ruling }) => ruling.rule,
  voters: ({ votes }) => votes.map(({ by }) => by).join(", "),
  decidedBy: ({ decided }) => decided?.by,
  decidedAt: ({ decided }) => decided?.at,
  reason: ({ reason }) => reason,
  args: ({ args, erased }) => (erased ? undefined : JSON.stringify(args)),
  hidden: ({ hidden }) => hidden.join(", "),
  version: ({ version }) => version,
  digest: ({ digest }) => digest,
  threadId: ({ threadId }) => threadId,
};

/** The limit leaves room for escapes, which take six characters for one. */
const truncateCell = (text: string) => (text.length > MAX_CELL_LENGTH ? `${text.slice(0, MAX_CELL_LENGTH)}…` : text);

const formatRows = (requests: RequestView[]) =>
  formatCsvLines(
    requests.map((request) => Object.values(COLUMNS).map((readCell) => truncateCell(String(readCell(request) ?? "")))),
  );

/** Reads the first page before it returns, so that an error can still set the status. Later pages are read on demand. */
export async function exportRequests(readPage: (cursor?: string) => Promise<Page<RequestView>>) {
  let page = await readPage();
  async function* iterateChunks() {
    yield Buffer.from(formatCsvHeader(Object.keys(COLUMNS)) + formatRows(page.items));
    while (page.cursor) {
      page = await readPage(page.cursor);
      yield Buffer.from(formatRows(page.items));
    }
  }
  return ReadableStream.from(iterateChunks()) as globalThis.ReadableStream<Buffer>;
}
