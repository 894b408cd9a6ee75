import type { ReactNode } from "react";
import { useFire } from "../data/reads.js";
import { useRole } from "../data/session.js";
import { Card, Loaded, PageHeader } from "../parts/index.js";
import { Screen } from "../screen.js";
import { FireFacts } from "./fire-facts.js";
import { SettleProvider } from "./settle-dialog.js";

/** One fire, with its result and its recovery. */
export function FireDetail({ id }: { id: string }): ReactNode {
  return (
    <Screen>
      <SettleProvider key={id}>
        <OneFire id={id} />
      </SettleProvider>
    </Screen>
  );
}

function OneFire({ id }: { id: string }): ReactNode {
  const query = useFire(id);
  const isPublic = useRole() === "public";
  return (
    <>
      <PageHeader
        title="Fire"
        back={{ to: { screen: isPublic ? "jobs" : "fires" }, label: isPublic ? "Jobs" : "Fires" }}
      />
      <Card>
        <Loaded query={query}>{(fire) => <FireFacts fire={fire} />}</Loaded>
      </Card>
    </>
  );
}
