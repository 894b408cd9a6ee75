// The package's `tocsin/pact`.

export type { PactResult, PactStatus, PactTransactionResult } from "../../core/pact/result.js";
export { createPactExecutor, type PactExecutor, type PactExecutorOptions } from "./executor.js";
export type {
  AuditEvent,
  ChainRuntime,
  KeyResolver,
  PactTargetOptions,
  PactValue,
  PlannedStep,
  Resolver,
  ResolverContext,
} from "./options.js";
export { lookUpTransactions, orderTransaction } from "./orders.js";
