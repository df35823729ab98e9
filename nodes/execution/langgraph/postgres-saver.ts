import type { Checkpoint } from "@langchain/langgraph";
import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import { createSendDecoder, createSendEncoder, mapChannelSends, SEND_CHANNEL } from "./shared-send-args.js";

/** Names the stock saver's private row codecs. Its version is pinned, and LangChain's validation suite covers them. */
export class RowCodecSaver extends PostgresSaver {
  protected readonly encodeCheckpoint = this._dumpCheckpoint;
  protected readonly encodeBlobs: RowCodecSaver["_dumpBlobs"] = this._dumpBlobs;
  protected readonly encodeWrites = this._dumpWrites;
  protected readonly decodeCheckpoint = this._loadCheckpoint;
  protected readonly decodeWrites = this._loadWrites;

  protected override _dumpBlobs(
    threadId: string,
    namespace: string,
    values: Record<string, unknown>,
    versions: Checkpoint["channel_versions"],
  ) {
    return super._dumpBlobs(threadId, namespace, mapChannelSends(values, createSendEncoder()), versions);
  }

  protected override async _loadBlobs(rows: [Uint8Array, Uint8Array, Uint8Array][]) {
    return mapChannelSends(await super._loadBlobs(rows), createSendDecoder());
  }

  protected override _dumpWrites(
    threadId: string,
    namespace: string,
    checkpointId: string,
    taskId: string,
    writes: [string, unknown][],
    taskPath?: string,
  ) {
    const encodeSend = createSendEncoder();
    const encoded = writes.map((write): typeof write =>
      write[0] === SEND_CHANNEL ? [SEND_CHANNEL, encodeSend(write[1])] : write,
    );
    return super._dumpWrites(threadId, namespace, checkpointId, taskId, encoded, taskPath);
  }

  /** The stock saver sorts the writes, so those of one task are consecutive and in their original order. */
  protected override async _loadWrites(rows: Parameters<PostgresSaver["_loadWrites"]>[0]) {
    const decodeSend = createSendDecoder();
    const writes = await super._loadWrites(rows);
    for (const write of writes) if (write[1] === SEND_CHANNEL) write[2] = decodeSend(write[2]);
    return writes;
  }
}
