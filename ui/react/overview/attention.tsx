import type { ReactNode } from "react";
import type { GetOverviewResponse } from "../../../gen/tocsin/v1/console_service_pb.js";
import { FireState } from "../../../gen/tocsin/v1/fire_pb.js";
import { useFires } from "../data/reads.js";
import { useRole } from "../data/session.js";
import { FireLink } from "../fires/fire-link.js";
import { RecoverActions } from "../fires/recover-actions.js";
import { formatCount, plural } from "../format.js";
import { Card, Link, LiveTable, Loaded, RelativeTime } from "../parts/index.js";

const SHOWN = 5;

function FailedFires(): ReactNode {
  const query = useFires({ state: FireState.FAILED, pageSize: SHOWN });
  const mayWrite = useRole() === "write";
  return (
    <Loaded query={query}>
      {({ fires }) => (
        <LiveTable
          query={query}
          label="Failed fires"
          rows={fires}
          rowKey={(fire) => fire.id}
          columns={[
            { header: "Failed fire", cell: (fire) => <FireLink fire={fire} /> },
            { header: "Error", cell: (fire) => <span className="tocsin-clamp">{fire.error}</span> },
            { header: "Failed", kind: "fit", cell: (fire) => <RelativeTime at={fire.finishedAt} /> },
            mayWrite && { header: "Recover", kind: "actions", cell: (fire) => <RecoverActions fire={fire} /> },
          ]}
        />
      )}
    </Loaded>
  );
}

/** What will not move until someone acts. Nothing if all is well. */
export function Attention({ overview }: { overview: GetOverviewResponse }): ReactNode {
  const { failedFires, unreadableRecords, sharedStore } = overview;
  const unheard = overview.topics.filter(({ waiting, subscribers }) => waiting > 0 && subscribers === 0);
  const paused = overview.topics.filter((topic) => topic.paused);
  if (failedFires + unreadableRecords + unheard.length + paused.length === 0) return null;
  return (
    <Card
      title="Needs attention"
      actions={
        failedFires > SHOWN && (
          <Link to={{ screen: "fires", filters: { state: "failed" } }} optional>
            All {formatCount(failedFires)} failed fires
          </Link>
        )
      }
    >
      {unreadableRecords > 0 && (
        <p className="tocsin-notice tocsin-tone-bad">
          {plural(unreadableRecords, "stored record")} could not be read. See the sidecar's log.
        </p>
      )}
      {paused.slice(0, SHOWN).map(({ topic, waiting }) => (
        <p key={topic} className="tocsin-notice tocsin-tone-warn">
          <strong>{topic}</strong> is <Link to={{ screen: "topics", filters: {} }}>paused</Link>, with{" "}
          {plural(waiting, "fire")} waiting.
        </p>
      ))}
      {paused.length > SHOWN && <p className="tocsin-muted">More paused topics are listed below.</p>}
      {unheard.slice(0, SHOWN).map(({ topic, waiting }) => (
        <p key={topic} className="tocsin-notice tocsin-tone-warn">
          <Link to={{ screen: "fires", filters: { state: "waiting", topic } }}>{plural(waiting, "fire")} waiting</Link>{" "}
          on <strong>{topic}</strong>, which has no subscriber{sharedStore && " on this replica"}.
        </p>
      ))}
      {unheard.length > SHOWN && <p className="tocsin-muted">More topics with no subscriber are listed below.</p>}
      {failedFires > 0 && <FailedFires />}
    </Card>
  );
}
