import { create } from "@bufbuild/protobuf";
import type { Command } from "commander";
import { isTargetTopic, targetTopic } from "../../core/targets.js";
import { GetJobResponseSchema, ListJobsResponseSchema } from "../../gen/tocsin/v1/job_service_pb.js";
import { type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { examples, typedFlag } from "../flags.js";
import { printJson } from "../messages.js";
import { limitFlag, MORE_REMARK, readPages } from "../paging.js";
import { remark } from "../terminal.js";
import { printJob, printJobs } from "./job-text.js";

interface ListOptions extends ConnectionOptions {
  prefix?: string;
  limit: number;
}

export function addGetCommand(parent: Command): void {
  clientCommand(parent, "get")
    .summary("show a job")
    .description("Show a job's definition and where it stands.")
    .argument("<id>", "the job's id")
    .addHelpText("after", examples("tocsin job get report", "tocsin job get report --json | jq .job.nextFireAt"))
    .action(get);
}

async function get(id: string, options: ConnectionOptions): Promise<void> {
  const { response, target } = await withClient(options, async (client, call) => {
    const response = await client.jobs.getJob({ id }, call);
    const topic = response.job?.topic ?? "";
    if (options.json || !isTargetTopic(topic)) return { response, target: undefined };
    const { items: targets } = await readPages(Number.POSITIVE_INFINITY, async (page) => {
      const { targets, nextPageToken } = await client.fires.listTargets(page, call);
      return { items: targets, nextPageToken };
    });
    return { response, target: targets.find(({ name }) => targetTopic(name) === topic) };
  });
  if (options.json) printJson(GetJobResponseSchema, response);
  else if (response.job) printJob(response.job, target);
}

export function addListCommand(parent: Command): void {
  clientCommand(parent, "list")
    .summary("list jobs")
    .description("List jobs by id.")
    .addOption(typedFlag("--prefix <prefix>", "only those whose id starts with this"))
    .addOption(limitFlag())
    .addHelpText("after", examples("tocsin job list", "tocsin job list --prefix billing/ --limit all"))
    .action(list);
}

async function list(options: ListOptions): Promise<void> {
  const { items: jobs, nextPageToken } = await withClient(options, (client, call) =>
    readPages(options.limit, async (page) => {
      const response = await client.jobs.listJobs({ idPrefix: options.prefix, ...page }, call);
      return { items: response.jobs, nextPageToken: response.nextPageToken };
    }),
  );
  if (options.json) return printJson(ListJobsResponseSchema, create(ListJobsResponseSchema, { jobs, nextPageToken }));
  if (jobs.length > 0) printJobs(jobs);
  else remark("No jobs.");
  if (nextPageToken !== "") remark(MORE_REMARK);
}
