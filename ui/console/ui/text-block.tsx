import { toJson } from "@bufbuild/protobuf";
import { type Value, ValueSchema } from "@bufbuild/protobuf/wkt";
import type { ReactNode } from "react";

export function TextBlock({ label, text, bad }: { label: string; text: string; bad?: boolean }): ReactNode {
  if (!text) return null;
  return (
    <figure className={bad ? "text-block bad" : "text-block"}>
      <figcaption>{label}</figcaption>
      <pre>{text}</pre>
    </figure>
  );
}

export function JsonBlock({ label, value }: { label: string; value: Value | undefined }): ReactNode {
  return value && <TextBlock label={label} text={JSON.stringify(toJson(ValueSchema, value), null, 2)} />;
}
