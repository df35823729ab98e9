// A saved `RunState` holds a call's arguments seven times. Brotli's window is wide enough to store them once.
import { promisify } from "node:util";
import { brotliCompress, brotliDecompress, constants } from "node:zlib";

/** A pending call, with the fields that the SDK's history needs. */
export interface SavedCall {
  key: string;
  name: string;
  callId: string;
  arguments: string;
}

export async function compressState(calls: SavedCall[], state: string): Promise<string> {
  const params = { [constants.BROTLI_PARAM_QUALITY]: 4, [constants.BROTLI_PARAM_SIZE_HINT]: state.length };
  return (await promisify(brotliCompress)(`${JSON.stringify(calls)}\n${state}`, { params })).toString("base64");
}

export async function decompressState(compressed: string) {
  const text = (await promisify(brotliDecompress)(Buffer.from(compressed, "base64"))).toString();
  const separatorIndex = text.indexOf("\n");
  return {
    getCalls: (): SavedCall[] => JSON.parse(text.slice(0, separatorIndex)),
    state: text.slice(separatorIndex + 1),
  };
}
