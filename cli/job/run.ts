import type { Command } from "commander";
import { type Fire, FireState } from "../../gen/tocsin/v1/fire_pb.js";
import { RunJobResponseSchema, SimulateJobResponseSchema } from "../../gen/tocsin/v1/job_service_pb.js";
import { type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { CommandFailure, ExitCode } from "../failure.js";
import { noteOf, printFire, stateOf } from "../fire-text.js";
import { examples, typedFlag } from "../flags.js";
import { printJson } from "../messages.js";
import { remark } from "../terminal.js";
import { addDefinitionFlags, hasDefinition, readDefinition, throwWithoutPath } from "./definition-flags.js";
import { pollUntil } from "./poll.js";
import { underRequestId } from "./request-id.js";

interface RunOptions extends ConnectionOptions {
  requestId?: string;
  wait?: boolean;
}

export function addRunCommand(parent: Command): void {
  clientCommand(parent, "run")
    .summary("fire a job now")
    .description("Fire a job now, even if it is paused. Its schedule is left alone.")
    .argument("<id>", "the job's id")
    .addOption(typedFlag("--request-id <id>", "makes it safe to repeat: the same id gives the same fire"))
    .addOption(typedFlag("--wait", "wait for the outcome, retries included; exit with 1 unless it is done"))
    .addHelpText("after", examples("tocsin job run report", "tocsin job run migrate --request-id deploy-42 --wait"))
    .action(run);
}

export function addSimulateCommand(parent: Command): void {
  addDefinitionFlags(clientCommand(parent, "simulate"))
    .summary("send a dry run of a job or a draft")
    .description(
      "Send a dry run to a handler that takes them, and print its answer. With a schedule, the job is a draft " +
        "that is not stored. It exits with 1 if the handler fails.",
    )
    .addHelpText(
      "after",
      examples("tocsin job simulate report", `tocsin job simulate report --daily 09:30 --payload '{"to": "me"}'`),
    )
    .action(simulate);
}

function isFinished(fire: Fire | undefined): boolean {
  return fire?.state !== FireState.WAITING && fire?.state !== FireState.DELIVERED;
}

function requireDone(fire: Fire | undefined): void {
  if (!fire || fire.state === FireState.DONE) return;
  throw new CommandFailure(ExitCode.failure, `the fire ended as ${stateOf(fire)}: ${noteOf(fire)}`);
}

async function run(id: string, options: RunOptions): Promise<void> {
  const response = await underRequestId(options.requestId, (requestId) =>
    withClient(options, async (client, call) => {
      const started = await client.jobs.runJob({ id, requestId }, call);
      if (!options.wait || !started.fire || isFinished(started.fire)) return started;
      const { id: fireId, topic } = started.fire;
      remark(`Waiting for fire ${fireId}, on topic ${topic}, to finish.`);
      const read = async () => (await client.fires.getFire({ fireId }, call)).fire;
      return { ...started, fire: await pollUntil<Fire | undefined>(started.fire, isFinished, read, call) };
    }),
  );
  if (options.json) printJson(RunJobResponseSchema, response);
  else if (response.fire) printFire(response.fire);
  if (options.wait) requireDone(response.fire);
}

async function simulate(id: string, cronWords: string[], options: ConnectionOptions, command: Command): Promise<void> {
  const subject = hasDefinition(command, cronWords)
    ? ({ case: "job", value: await readDefinition(command, id, cronWords) } as const)
    : ({ case: "id", value: id } as const);
  const response = await withClient(options, (client, call) => client.jobs.simulateJob({ subject }, call)).catch(
    throwWithoutPath,
  );
  if (options.json) printJson(SimulateJobResponseSchema, response);
  else if (response.fire) printFire(response.fire);
  requireDone(response.fire);
}
