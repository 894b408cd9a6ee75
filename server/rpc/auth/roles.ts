import type { DescMethod } from "@bufbuild/protobuf";
import { Code, ConnectError, createContextKey, type HandlerContext } from "@connectrpc/connect";
import { Role as RoleMessage } from "../../../gen/tocsin/v1/console_service_pb.js";
import { PUBLIC_VIEWS } from "./public-view.js";

/** From the least trusted to the most. Each may call all that those before it may. */
const ROLES = ["public", "read", "full"] as const;

export type Role = (typeof ROLES)[number];

/** As GetSession reports them. */
export const ROLE_MESSAGES: Record<Role, RoleMessage> = {
  public: RoleMessage.PUBLIC,
  read: RoleMessage.READ,
  full: RoleMessage.WRITE,
};

/** The least role that may call each RPC. One that is not listed needs "full", unless it has a public view. */
const LEAST_ROLES: Readonly<Record<string, Role>> = {
  "tocsin.v1.SchedulerService/NextFire": "read",
  "tocsin.v1.SchedulerService/MissedCount": "read",
  "tocsin.v1.SchedulerService/ListDeadlines": "read",
  "tocsin.v1.SchedulerService/GetStatus": "read",
  "tocsin.v1.FireService/ListTargets": "read",
  "tocsin.v1.FireService/GroupFailures": "read",
  "tocsin.v1.FireService/ListTopics": "read",
  "tocsin.v1.JobService/ExplainJob": "read",
  "tocsin.v1.JobService/ListJobEvents": "read",
  "tocsin.v1.ConsoleService/GetOverview": "read",
  "grpc.health.v1.Health/Check": "read",
  "grpc.health.v1.Health/List": "read",
  "grpc.health.v1.Health/Watch": "read",
  "grpc.reflection.v1.ServerReflection/ServerReflectionInfo": "read",
  "grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo": "read",
};

export function mayCall(role: Role, method: DescMethod): boolean {
  if (role === "full" || PUBLIC_VIEWS.has(method)) return true;
  return ROLES.indexOf(role) >= ROLES.indexOf(LEAST_ROLES[`${method.parent.typeName}/${method.name}`] ?? "full");
}

/** The error for a role that may not call the method. */
export function refusalOf(role: Role, method: DescMethod): ConnectError {
  const message = `a ${role} token cannot call ${method.name}: use one from the server's --token-file`;
  return new ConnectError(message, Code.PermissionDenied);
}

/** Routes that are mounted in someone else's server leave access to that server, hence the default. */
export const ROLE = createContextKey<Role>("full", { description: "the caller's role" });

export const TOKEN_REQUIRED = createContextKey(false, { description: "whether the server has tokens" });

export const CERTIFICATE_REQUIRED = createContextKey(false, { description: "whether the server has mutual TLS" });

/** The role of a handler's caller. */
export function roleOf(context: HandlerContext): Role {
  return context.values.get(ROLE);
}
