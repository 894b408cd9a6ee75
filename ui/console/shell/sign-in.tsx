import { Code, createClient } from "@connectrpc/connect";
import { type FormEvent, type ReactNode, useState } from "react";
import { ConsoleService } from "../../../gen/tocsin/v1/console_service_pb.js";
import { errorText, hasCode } from "../../react/data/errors.js";
import { Card, Field, PageHeader } from "../../react/parts/index.js";
import { switchToken, transport } from "../token.js";

const REFUSED = "The sidecar does not accept this token.";

/** Stands in for the page at the current URL, which is shown once the token is accepted. */
export function SignIn({ reason }: { reason: string }): ReactNode {
  const [typed, setTyped] = useState("");
  const [error, setError] = useState("");

  async function submit(event: FormEvent): Promise<void> {
    event.preventDefault();
    const token = typed.trim();
    // A header cannot carry anything else.
    if (!/^[ -~]+$/.test(token)) return setError(REFUSED);
    try {
      await createClient(ConsoleService, transport).getSession({}, { headers: { authorization: `Bearer ${token}` } });
      switchToken(token);
    } catch (cause) {
      setError(hasCode(cause, Code.Unauthenticated) ? REFUSED : errorText(cause));
    }
  }

  return (
    <div className="tocsin-sign-in">
      <title>Sign in · Tocsin</title>
      <Card>
        <form className="tocsin-stack" onSubmit={submit}>
          <PageHeader title="Sign in" subtitle={reason} />
          <p>
            If the sidecar made a token of its own, <code>tocsin console</code> prints a link that signs you in.
          </p>
          <Field label="Token" hint="It is kept in this tab until you close it or sign out." error={error}>
            <input
              type="password"
              required
              autoComplete="off"
              value={typed}
              onChange={(event) => setTyped(event.target.value)}
            />
          </Field>
          <button type="submit" className="tocsin-button tocsin-primary">
            Sign in
          </button>
        </form>
      </Card>
    </div>
  );
}
