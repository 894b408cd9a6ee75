// What a host renders in a slot is the host's to style. The stylesheet stops at `tocsin-host` (see vite.config.ts),
// and starts again at the default rendering, which is a root of its own.

import { type ComponentType, type ReactNode, useMemo } from "react";
import { type Slots, useHost } from "./host.js";

function fence<Props extends { children: ReactNode }>(Slot: ComponentType<Props>): ComponentType<Props> {
  return function Fenced(props: Props): ReactNode {
    const { theme } = useHost();
    return (
      <div className="tocsin-host">
        <Slot {...props}>
          <div className="tocsin tocsin-default" data-tocsin-theme={theme}>
            {props.children}
          </div>
        </Slot>
      </div>
    );
  };
}

/** Each slot keeps its identity, and so its state, while the host passes the same component. */
export function useFencedSlots(slots: Slots | undefined): Slots {
  const { Result: result, PayloadEditor: editor } = slots ?? {};
  const Result = useMemo(() => result && fence(result), [result]);
  const PayloadEditor = useMemo(() => editor && fence(editor), [editor]);
  return useMemo(() => ({ Result, PayloadEditor }), [Result, PayloadEditor]);
}
