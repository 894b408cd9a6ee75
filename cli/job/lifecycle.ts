import type { Command } from "commander";
import { quote } from "../../core/errors.js";
import {
  DeleteJobResponseSchema,
  PauseJobResponseSchema,
  ResumeJobResponseSchema,
} from "../../gen/tocsin/v1/job_service_pb.js";
import { type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { examples } from "../flags.js";
import { printJson } from "../messages.js";
import { print } from "../terminal.js";
import { outlookOf } from "./job-text.js";

function commandOnJob(parent: Command, name: string): Command {
  return clientCommand(parent, name)
    .argument("<id>", "the job's id")
    .addHelpText("after", examples(`tocsin job ${name} report`));
}

export function addPauseCommand(parent: Command): void {
  commandOnJob(parent, "pause")
    .summary("stop a job's schedule")
    .description("Stop a job's schedule until it is resumed. Fires already made are still delivered.")
    .action(async (id: string, options: ConnectionOptions) => {
      const response = await withClient(options, (client, call) => client.jobs.pauseJob({ id }, call));
      if (options.json) printJson(PauseJobResponseSchema, response);
      else print(`Job ${quote(id)} paused.`);
    });
}

export function addResumeCommand(parent: Command): void {
  commandOnJob(parent, "resume")
    .summary("start a paused job's schedule")
    .description("Start a paused job's schedule from now. Nothing is caught up.")
    .action(async (id: string, options: ConnectionOptions) => {
      const response = await withClient(options, (client, call) => client.jobs.resumeJob({ id }, call));
      if (options.json) printJson(ResumeJobResponseSchema, response);
      else if (response.job) print(`Job ${quote(id)} resumed. ${outlookOf(response.job)}`);
    });
}

export function addDeleteCommand(parent: Command): void {
  commandOnJob(parent, "delete")
    .summary("delete a job")
    .description("Delete a job, skip its waiting fires and cancel its batches. Its history stays for the retention.")
    .action(async (id: string, options: ConnectionOptions) => {
      const response = await withClient(options, (client, call) => client.jobs.deleteJob({ id }, call));
      if (options.json) printJson(DeleteJobResponseSchema, response);
      else print(`Job ${quote(id)} deleted.`);
    });
}
