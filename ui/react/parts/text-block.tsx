import { toJson } from "@bufbuild/protobuf";
import { type Value, ValueSchema } from "@bufbuild/protobuf/wkt";
import { type ReactNode, useCallback } from "react";

interface Props {
  label: string;
  text: string;
  bad?: boolean;
  /** Stands in for an empty text, which otherwise shows nothing. */
  whenEmpty?: string;
  /** Opens scrolled to the last line. */
  showsEnd?: boolean;
}

export function TextBlock({ label, text, bad, whenEmpty, showsEnd }: Props): ReactNode {
  const scrollToEnd = useCallback((block: HTMLElement | null) => void block?.scrollTo(0, block.scrollHeight), []);
  if (!text && !whenEmpty) return null;
  return (
    <figure className={bad ? "tocsin-text-block tocsin-bad" : "tocsin-text-block"}>
      <figcaption>{label}</figcaption>
      {text ? (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: long text scrolls, which a keyboard must be able to do.
        <pre tabIndex={0} ref={showsEnd ? scrollToEnd : undefined}>
          {text}
        </pre>
      ) : (
        <p className="tocsin-muted">{whenEmpty}</p>
      )}
    </figure>
  );
}

export function JsonBlock({ label, value }: { label: string; value: Value | undefined }): ReactNode {
  return value && <TextBlock label={label} text={JSON.stringify(toJson(ValueSchema, value), null, 2)} />;
}
