import type { ArmResponse } from "../../../gen/tocsin/v1/scheduler_service_pb.js";
import { errorText, isDeclined, isUnanswered, writeErrorText } from "../data/errors.js";

const MAX_BYTES = 16 * 1024 * 1024;

async function readText(file: File): Promise<string> {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
  } catch {
    throw new Error(`${file.name}: cannot be read as UTF-8 text; choose a JSON file saved as UTF-8`);
  }
}

/** Arms the files as one atomic write. An error names the file at fault. */
export async function armFiles(
  arm: (documents: string[]) => Promise<ArmResponse>,
  files: File[],
): Promise<ArmResponse> {
  let bytes = 0;
  for (const { name, size } of files) {
    bytes += size;
    if (bytes > MAX_BYTES) throw new Error(`${name}: is past the limit of 16 MiB at a time; arm less at once`);
  }
  const documents = await Promise.all(files.map(readText));
  try {
    return await arm(documents);
  } catch (error) {
    if (isDeclined(error)) throw error;
    if (isUnanswered(error))
      throw new Error(writeErrorText(error, `Arming ${files.map(({ name }) => name).join(", ")}`));
    throw new Error(errorText(error).replace(/^documents\[(\d+)\](?:\.|: )?/, (_, index) => `${files[index]?.name}: `));
  }
}
