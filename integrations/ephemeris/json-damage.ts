/** Whether JSON.parse finds no fault in the text before its end. */
export function isCutShort(text: string): boolean {
  try {
    JSON.parse(text);
    return false;
  } catch (error) {
    const { message } = error as Error;
    return message.startsWith("Unexpected end") || Number(/at position (\d+)/.exec(message)?.[1]) >= text.length;
  }
}

/** The index of the line at which JSON goes wrong or ends too soon. JSON.parse often gives no position. */
export function firstDamagedLine(lines: readonly string[]): number {
  let low = 0;
  let high = lines.findLastIndex((line) => line.trim() !== "");
  while (low < high) {
    const middle = (low + high) >> 1;
    // Inside a list, a document that is whole is cut short too.
    if (isCutShort(`[${lines.slice(0, middle + 1).join("\n")}\n`)) low = middle + 1;
    else high = middle;
  }
  return low;
}
