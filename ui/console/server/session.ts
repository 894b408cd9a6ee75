import { createContext, use } from "react";
import { Role } from "../../../gen/tocsin/v1/console_service_pb.js";

export type RoleName = "write" | "read" | "public";

export function roleName(role: Role): RoleName {
  if (role === Role.WRITE) return "write";
  return role === Role.READ ? "read" : "public";
}

export const RoleContext = createContext<RoleName>("public");

/** For hiding what the viewer cannot do. The server is what enforces it. */
export const useRole = (): RoleName => use(RoleContext);
