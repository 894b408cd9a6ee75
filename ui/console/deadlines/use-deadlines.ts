import { createClient } from "@connectrpc/connect";
import { keepPreviousData, type UseQueryResult, useQuery } from "@tanstack/react-query";
import type { Deadline } from "../../../gen/tocsin/v1/fire_pb.js";
import { SchedulerService } from "../../../gen/tocsin/v1/scheduler_service_pb.js";
import { transport } from "../server/connection.js";

const PAGE_SIZE = 50;
const MAX_CALLS = 8;

interface Page {
  deadlines: Deadline[];
  nextPageToken: string;
}

/** A page of deadlines. One call searches only a part of a large store, so it takes several to fill a page. */
export function useDeadlines(
  filter: { source: string; sourceContains: string },
  pageToken: string,
): UseQueryResult<Page> {
  return useQuery({
    queryKey: ["deadlines", filter, pageToken],
    placeholderData: keepPreviousData,
    meta: { costly: filter.sourceContains !== "" },
    async queryFn({ signal }) {
      const page: Page = { deadlines: [], nextPageToken: pageToken };
      for (let calls = 0; calls < MAX_CALLS; calls++) {
        const { deadlines, nextPageToken } = await createClient(SchedulerService, transport).listDeadlines(
          { ...filter, pageSize: PAGE_SIZE - page.deadlines.length, pageToken: page.nextPageToken },
          { signal },
        );
        page.deadlines.push(...deadlines);
        page.nextPageToken = nextPageToken;
        if (!nextPageToken || page.deadlines.length === PAGE_SIZE) break;
      }
      return page;
    },
  });
}
