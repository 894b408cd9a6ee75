import { pipeline } from "node:stream/promises";
import { Code, ConnectError } from "@connectrpc/connect";
import type { Command } from "commander";
import type { TocsinClient } from "../../client/index.js";
import { invalid } from "../../core/errors.js";
import type { BackupResponse } from "../../gen/tocsin/v1/admin_service_pb.js";
import { formatCount, progressReporter } from "../backup/progress.js";
import { replaceFile } from "../backup/replace-file.js";
import { type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { CommandFailure, causeOf, ExitCode } from "../failure.js";
import { examples } from "../flags.js";
import { print, remark } from "../terminal.js";

export function addBackupCommand(program: Command): void {
  clientCommand(program, "backup")
    .description("Save every record of a running server, as of one moment.")
    .argument("<file>", "where to write; replaced only by a whole backup. - is standard output")
    .addHelpText("after", examples("tocsin backup tocsin.backup.gz", "tocsin backup - | ssh vault 'cat > tocsin.gz'"))
    .action(backUp);
}

async function backUp(file: string, options: ConnectionOptions): Promise<void> {
  if (file === "-" && process.stdout.isTTY) throw invalid("a backup is not text; redirect the output, or give a file");
  const report = progressReporter();
  const saved = { recordCount: 0, bytes: 0 };
  async function* content(client: TocsinClient): AsyncGenerator<Uint8Array> {
    for await (const { data, recordCount } of download(client, options.timeout)) {
      saved.recordCount = Number(recordCount);
      saved.bytes += data.length;
      report("backing up", saved.recordCount);
      yield data;
    }
  }
  await withClient(options, (client) => (file === "-" ? writeOut(content(client)) : writeTo(file, content(client))));
  const summary = `backed up ${formatCount(saved.recordCount)} records in ${formatCount(saved.bytes)} bytes`;
  if (file === "-") remark(summary);
  else print(options.json ? JSON.stringify(saved) : `${summary} to ${file}`);
}

/** The timeout is for each message, and leaves out the time that it takes to write one. */
async function* download(client: TocsinClient, timeoutMs: number): AsyncGenerator<BackupResponse> {
  const call = new AbortController();
  const startTimer = () => setTimeout(() => call.abort(), timeoutMs);
  let timer = startTimer();
  try {
    for await (const message of client.admin.backup({}, { signal: call.signal })) {
      clearTimeout(timer);
      yield message;
      timer = startTimer();
    }
  } catch (error) {
    throw call.signal.aborted ? new ConnectError("no message in time", Code.DeadlineExceeded) : error;
  } finally {
    clearTimeout(timer);
    call.abort();
  }
}

async function writeOut(content: AsyncIterable<Uint8Array>): Promise<void> {
  // A reader that leaves early ends the process with this code. Unlike half a listing, half a backup is a failure.
  process.exitCode = ExitCode.failure;
  await pipeline(content, process.stdout, { end: false });
  await new Promise<void>((resolve) => process.stdout.write("", (error) => error || resolve()));
  process.exitCode = 0;
}

async function writeTo(file: string, content: AsyncIterable<Uint8Array>): Promise<void> {
  try {
    await replaceFile(file, content);
  } catch (error) {
    if (!(error as NodeJS.ErrnoException).syscall) throw error;
    const message = `cannot write ${file} (${causeOf(error)}); check its folder, permissions and free space`;
    throw new CommandFailure(ExitCode.failure, message, { cause: error });
  }
}
