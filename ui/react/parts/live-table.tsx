import { type ReactNode, type RefObject, useCallback, useEffect, useLayoutEffect, useRef, useState } from "react";
import { plural } from "../format.js";
import { Table, type TableProps } from "./table.js";

// A list that follows the server could move another row's button under a click. So while it is in use, it holds the
// rows that it had, in their order. Their cells stay up to date, a row that has left the list keeps its place without
// its actions, and new rows wait behind a button that counts them. Under a pointer the rows also keep their heights
// and their place on the screen, since a cell that grows or a notice further up would move them just as well.

const CHECK_MS = 200;
/** Bridges a pointer that slips off the edge, and the moment between a dialog's closing and the return of focus. */
const GRACE_MS = 500;

const isPointedAt = (list: Element): boolean => list.matches(":hover");

/** A click leaves focus behind that nobody is using, so only visible focus counts. A finger gives no warning at all. */
const isInUse = (list: Element): boolean =>
  list.matches(":hover, :has(:focus-visible)") ||
  document.querySelector("dialog[open]") !== null ||
  matchMedia("(hover: none) and (pointer: coarse)").matches;

interface Props<Row> extends TableProps<Row> {
  /** Where the rows come from. The first answer for another page or filter is never held back. */
  query: { isFresh: boolean; data: { nextPageToken: string } | undefined };
}

/** A Table for rows that have actions and change by themselves. */
export function LiveTable<Row>({ query, ...table }: Props<Row>): ReactNode {
  const { rows, rowKey, columns, empty } = table;
  const list = useRef<HTMLDivElement>(null);
  const [isUsed, checkUse] = useCondition(list, isInUse);
  const [isPointed, checkPointer] = useCondition(list, isPointedAt);
  const holds = isUsed && query.isFresh;
  const { shown, showAll } = useHeldRows(rows, rowKey, holds);
  const keys = shown.map(rowKey);
  usePinnedLayout(list, isPointed && holds, JSON.stringify(keys));
  if (shown.length === 0 && empty) return empty;

  const liveKeys = rows.map(rowKey);
  const newCount = liveKeys.filter((key) => !keys.includes(key)).length;
  const hasNews = JSON.stringify(keys) !== JSON.stringify(liveKeys);
  // Rows that are missing from the end may only have been pushed to the next page, and can still be acted on.
  const end = query.data?.nextPageToken ? keys.findLastIndex((key) => liveKeys.includes(key)) : keys.length;
  const gone = new Set(keys.filter((key, index) => index < end && !liveKeys.includes(key)));
  const isGone = (row: Row) => gone.has(rowKey(row));
  const goneNote = <span className="tocsin-muted tocsin-small">No longer listed</span>;
  const check = () => {
    checkUse();
    checkPointer();
  };
  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: it only notices that the controls inside are in use.
    <div ref={list} className="tocsin-live-table" onPointerOver={check} onFocus={check}>
      <div className="tocsin-live-news" aria-live="polite">
        {hasNews && (
          <button type="button" className="tocsin-button tocsin-primary tocsin-small" onClick={showAll}>
            {newCount > 0 ? `Show ${plural(newCount, "new row")}` : "Update the list"}
          </button>
        )}
      </div>
      <Table
        {...table}
        rows={shown}
        rowClass={(row) => (isGone(row) ? "tocsin-gone" : undefined)}
        columns={columns.map((column) =>
          column && column.kind === "actions"
            ? { ...column, cell: (row: Row) => (isGone(row) ? goneNote : column.cell(row)) }
            : column,
        )}
      />
    </div>
  );
}

/** While `holds`, the rows that were shown when it began, each as it was last seen. Otherwise `rows`. */
function useHeldRows<Row>(
  rows: readonly Row[],
  rowKey: (row: Row) => string,
  holds: boolean,
): { shown: readonly Row[]; showAll: () => void } {
  const [last, setLast] = useState({ rows, holds, shown: rows });
  const showAll = () => setLast({ rows, holds, shown: rows });
  if (last.rows === rows && last.holds === holds) return { shown: last.shown, showAll };
  const live = new Map(rows.map((row) => [rowKey(row), row]));
  const keeps = holds && last.holds && last.shown.length > 0;
  const shown = keeps ? last.shown.map((row) => live.get(rowKey(row)) ?? row) : rows;
  setLast({ rows, holds, shown });
  return { shown, showAll };
}

/**
 * Whether `test` holds for the element, or did a moment ago, and a function that tests at once. It is also tested on
 * a timer, since no event tells when a focused button is removed.
 */
function useCondition(element: RefObject<Element | null>, test: (element: Element) => boolean): [boolean, () => void] {
  const [holds, setHolds] = useState(false);
  const untilMs = useRef(0);
  const check = useCallback(() => {
    if (element.current && test(element.current)) untilMs.current = performance.now() + GRACE_MS;
    setHolds(performance.now() < untilMs.current);
  }, [element, test]);
  useEffect(() => {
    const timer = setInterval(check, CHECK_MS);
    return () => clearInterval(timer);
  }, [check]);
  return [holds, check];
}

/** The host may show the screen in a pane that scrolls apart from the page. */
function scrollerOf(element: Element): Element {
  for (let pane = element.parentElement; pane && pane !== document.body; pane = pane.parentElement) {
    if (/auto|scroll/.test(getComputedStyle(pane).overflowY)) return pane;
  }
  return document.scrollingElement ?? document.documentElement;
}

/** Keeps the rows where they are on the screen. They are measured again when `rowSet` changes. */
function usePinnedLayout(element: RefObject<HTMLElement | null>, pinned: boolean, rowSet: string): void {
  // biome-ignore lint/correctness/useExhaustiveDependencies: rowSet stands for the rows, which are read from the DOM.
  useLayoutEffect(() => {
    const list = element.current;
    if (!list || !pinned) return;
    const rows = [...list.querySelectorAll<HTMLElement>("tbody tr")];
    const heights = rows.map((row) => row.getBoundingClientRect().height);
    for (const [index, row] of rows.entries()) row.style.setProperty("--tocsin-_row-height", `${heights[index]}px`);
    list.classList.add("tocsin-pinned");
    // A page that is scrolled to its end would scroll back if it became shorter.
    const root = list.closest<HTMLElement>(".tocsin");
    root?.style.setProperty("min-height", `${root.getBoundingClientRect().height}px`);

    // Room that is freed above the list is made up by a gap. Room that is taken there is scrolled away.
    const scroller = scrollerOf(list);
    const topInView = () =>
      list.getBoundingClientRect().top -
      (scroller === document.scrollingElement ? 0 : scroller.getBoundingClientRect().top);
    const topOf = () => topInView() + scroller.scrollTop;
    let top = topOf();
    let gap = 0;
    const observer = new ResizeObserver(() => {
      const shift = topOf() - gap - top;
      gap = Math.max(0, -shift);
      list.style.top = `${gap}px`;
      if (shift <= 0) return;
      top += shift;
      list.style.setProperty("--tocsin-_scroll-room", `${scroller.clientHeight + shift - topInView()}px`);
      scroller.scrollBy({ top: shift, behavior: "instant" });
    });
    for (const resized of [list.closest(".tocsin-screen"), document.body]) if (resized) observer.observe(resized);
    return () => {
      observer.disconnect();
      list.classList.remove("tocsin-pinned");
      root?.style.removeProperty("min-height");
      list.style.top = "";
      list.style.removeProperty("--tocsin-_scroll-room");
    };
  }, [element, pinned, rowSet]);
}
