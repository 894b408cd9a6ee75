import { useQuery } from "@connectrpc/connect-query";
import type { ReactNode } from "react";
import { FireService } from "../../../gen/tocsin/v1/fire_service_pb.js";
import { usePathSegments } from "../address-bar.js";
import { useRole } from "../server/session.js";
import { Card, Loaded, PageHeader } from "../ui/index.js";
import { FireDetail } from "./fire-detail.js";

export function FirePage(): ReactNode {
  const [, fireId] = usePathSegments();
  const query = useQuery(FireService.method.getFire, { fireId });
  const back = useRole() === "public" ? { href: "/jobs", label: "Jobs" } : { href: "/fires", label: "Fires" };
  return (
    <>
      <PageHeader title="Fire" back={back} />
      <Card>
        <Loaded query={query}>{({ fire }) => fire && <FireDetail fire={fire} />}</Loaded>
      </Card>
    </>
  );
}
