import type { DescMethod, DescService, MessageShape } from "@bufbuild/protobuf";
import { AdminService } from "../../../gen/tocsin/v1/admin_service_pb.js";
import { ConsoleService } from "../../../gen/tocsin/v1/console_service_pb.js";
import { FireService } from "../../../gen/tocsin/v1/fire_service_pb.js";
import { JobService } from "../../../gen/tocsin/v1/job_service_pb.js";
import { SchedulerService } from "../../../gen/tocsin/v1/scheduler_service_pb.js";

const METHODS = {
  ...SchedulerService.method,
  ...FireService.method,
  ...JobService.method,
  ...ConsoleService.method,
  ...AdminService.method,
} satisfies DescService["method"];

type Methods = typeof METHODS;

/** Whether the screens need each RPC. A browser can reach no other, whatever its role. A new RPC must be listed. */
const FOR_SCREENS = {
  getSession: true,
  getOverview: true,
  getZoneData: true,

  arm: true,
  cancel: true,
  listDeadlines: true,
  armStream: false,
  nextFire: false,
  missedCount: false,
  getStatus: false,
  tick: false,

  watch: true,
  listFires: true,
  getFire: true,
  recoverFire: true,
  recoverFires: true,
  groupFailures: true,
  pauseTopic: true,
  resumeTopic: true,
  limitTopic: true,
  listTopics: true,
  listTargets: true,
  subscribe: false,
  ack: false,
  ackStream: false,
  extend: false,
  drain: false,

  putJob: true,
  getJob: true,
  listJobs: true,
  pauseJob: true,
  resumeJob: true,
  deleteJob: true,
  runJob: true,
  simulateJob: true,
  startBatch: true,
  backfillJob: true,
  explainJob: true,
  listJobEvents: true,
  getBatch: true,
  listBatches: true,
  cancelBatch: true,
  // Only with validateOnly: see relay.ts.
  applyJobs: true,
  putJobs: false,

  backup: false,
} as const satisfies Record<keyof Methods, boolean>;

/** The request of each RPC that is served, by the RPC's name. */
export type ScreenRequests = {
  [Name in keyof Methods as (typeof FOR_SCREENS)[Name] extends true ? Capitalize<Name> : never]: MessageShape<
    Methods[Name]["input"]
  >;
};

export const SCREEN_METHODS: readonly DescMethod[] = Object.values(METHODS).filter(
  ({ localName }) => FOR_SCREENS[localName as keyof Methods],
);
