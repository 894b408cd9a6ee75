import type { ReactNode } from "react";
import { useFire } from "../data/reads.js";
import { useRole } from "../data/session.js";
import { FIRES, JOBS } from "../filters.js";
import { Card, Empty, Loaded, PageHeader } from "../parts/index.js";
import { Screen } from "../screen.js";
import { useSelected } from "../screen-state.js";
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
  const origin = useSelected(({ fireOrigin }) => (fireOrigin?.fireId === id ? fireOrigin : undefined));
  return (
    <>
      <PageHeader title="Fire" back={origin ?? (isPublic ? JOBS : FIRES)} />
      <Card>
        {isPublic && query.isMissing ? (
          // The server answers the public alike for a fire that is hidden and for one that is gone.
          <Empty title="This fire is not public">If it is still kept, it is shown once you sign in.</Empty>
        ) : (
          <Loaded query={query}>{(fire) => <FireFacts fire={fire} />}</Loaded>
        )}
      </Card>
    </>
  );
}
