import { createClient } from "@connectrpc/connect";
import { type ArmResponse, SchedulerService } from "../../../gen/tocsin/v1/scheduler_service_pb.js";
import { errorText, isUnanswered, transport, writeErrorText } from "../server/connection.js";

const MAX_BYTES = 16 * 1024 * 1024;

async function readText(file: File): Promise<string> {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
  } catch {
    throw new Error(`${file.name}: cannot be read as UTF-8 text; choose a JSON file saved as UTF-8`);
  }
}

/** Arms the files as one atomic write. An error names the file at fault. */
export async function armFiles({ files, topic }: { files: File[]; topic: string }): Promise<ArmResponse> {
  let bytes = 0;
  for (const { name, size } of files) {
    bytes += size;
    if (bytes > MAX_BYTES) throw new Error(`${name}: is past the limit of 16 MiB at a time; arm less at once`);
  }
  const documents = await Promise.all(files.map(readText));
  try {
    return await createClient(SchedulerService, transport).arm({ documents, topic, omitArmed: true });
  } catch (error) {
    if (isUnanswered(error))
      throw new Error(writeErrorText(error, `Arming ${files.map(({ name }) => name).join(", ")}`));
    throw new Error(errorText(error).replace(/^documents\[(\d+)\](?:\.|: )?/, (_, index) => `${files[index]?.name}: `));
  }
}
