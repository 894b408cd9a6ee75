import type { Command } from "commander";
import { DocumentError, MAX_DOCUMENT_BYTES, readDocument } from "../../core/bundle/index.js";
import { invalid } from "../../core/errors.js";
import { type ArmResponse, ArmResponseSchema, ClaimSkipReason } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { CommandFailure } from "../failure.js";
import { printDeadlines } from "../fire-text.js";
import { examples, flag } from "../flags.js";
import { printJson } from "../messages.js";
import { counted, print, printTable, remark } from "../terminal.js";
import { nameOfFile, readTextFile } from "../text-file.js";

interface ArmOptions extends ConnectionOptions {
  topic?: string;
}

export function addArmCommand(program: Command): void {
  clientCommand(program, "arm")
    .description(
      "Arm the deadlines in TrustBundles or Flow evidence manifests. The files are one atomic write: " +
        "if one is refused, nothing changes. Arming a file again is harmless.",
    )
    .argument("<files...>", "JSON files, 16 MiB together; - is standard input")
    .addOption(flag("--topic <topic>", "the topic of the fires (default: a pending deadline's own, else deadlines)"))
    .addHelpText(
      "after",
      examples(
        "tocsin arm bundle.json",
        "tocsin arm .kontourai/flow/runs/*/evidence/manifest.json --topic flow",
        "cat bundle.json | tocsin arm - --json",
      ),
    )
    .action(arm);
}

async function arm(files: string[], options: ArmOptions): Promise<void> {
  const paths = [...new Set(files)];
  const documents = await readDocuments(paths);
  const response = await withClient(options, (client, call) =>
    client.scheduler.arm({ documents, topic: options.topic }, call),
  ).catch((error: unknown) => {
    throw withFileNames(error, paths);
  });
  if (options.json) printJson(ArmResponseSchema, response);
  else printOutcome(response);
  const invalidCount = response.skipped.filter(({ reason }) => reason === ClaimSkipReason.INVALID).length;
  if (invalidCount > 0) remark(`warning: ${counted(invalidCount, "invalid claim")} skipped; correct and arm again`);
}

async function readDocuments(paths: readonly string[]): Promise<string[]> {
  const documents: string[] = [];
  let totalBytes = 0;
  for (const path of paths) {
    const text = await readTextFile(path, MAX_DOCUMENT_BYTES);
    totalBytes += Buffer.byteLength(text);
    if (totalBytes > MAX_DOCUMENT_BYTES) {
      throw invalid(`${nameOfFile(path)}: takes the files past the limit of 16 MiB together; arm fewer at a time`);
    }
    try {
      // The server reads it too, but a bad file should be named even when there is no server.
      readDocument(text);
    } catch (error) {
      throw error instanceof DocumentError ? invalid(`${nameOfFile(path)}: ${error.message}`) : error;
    }
    documents.push(text);
  }
  return documents;
}

/** The server knows a file only as `documents[N]`. */
function withFileNames(error: unknown, paths: readonly string[]): unknown {
  if (!(error instanceof CommandFailure)) return error;
  const message = error.message.replace(/^documents\[(\d+)\](?:\.|: )?/, (field, index) => {
    const path = paths[Number(index)];
    return path === undefined ? field : `${nameOfFile(path)}: `;
  });
  return new CommandFailure(error.exitCode, message, { cause: error });
}

function printOutcome(response: ArmResponse): void {
  const { armed, armedCount, unchangedCount, movedCount, removedCount, skipped, skippedCount } = response;
  const endList = (hiddenCount: number) => {
    if (hiddenCount > 0) print(`and ${hiddenCount} more`);
    print("");
  };
  if (armed.length > 0) {
    printDeadlines(armed);
    endList(armedCount - armed.length);
  }
  if (skipped.length > 0) {
    printTable([
      ["SOURCE", "SKIPPED CLAIM", "WHY"],
      ...skipped.map(({ source, claimId, message }) => [source, claimId, message]),
    ]);
    endList(skippedCount - skipped.length);
  }
  const moved = movedCount > 0 ? `, ${movedCount} moved from another topic` : "";
  const removed = removedCount > 0 ? `, ${counted(removedCount, "pending deadline")} removed` : "";
  const withdrawn = response.withdrawnCount > 0 ? `, ${counted(response.withdrawnCount, "fire")} withdrawn` : "";
  print(`${armedCount} armed, ${unchangedCount} unchanged, ${skippedCount} skipped${moved}${removed}${withdrawn}`);
}
