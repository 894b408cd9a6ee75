import type { Client } from "@connectrpc/connect";
import type { FireService } from "../../gen/tocsin/v1/fire_service_pb.js";
import type { Connection } from "../transport/connection.js";
import type { Timing } from "../transport/timing.js";

/** What a subscription borrows from its client. */
export interface Link {
  fires: Client<typeof FireService>;
  drop: Connection["drop"];
  timing: Timing;
}
