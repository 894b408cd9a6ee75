import { useState } from "react";

// Signing in or out loads the page again, which drops all that the provider has read.
export const signOut = () => fetch("/api/session", { method: "DELETE" }).then(() => location.assign("/"));

export function SignIn({ next }) {
  const [isRefused, setRefused] = useState(false);
  async function submit(form) {
    const body = JSON.stringify(Object.fromEntries(form));
    const { ok } = await fetch("/api/session", {
      method: "PUT",
      headers: { "content-type": "application/json" },
      body,
    });
    if (ok) location.replace(next);
    else setRefused(true);
  }
  return (
    <form className="card sign-in" action={submit}>
      <h1>Sign in</h1>
      <label>
        Account <input name="account" autoComplete="username" required />
      </label>
      <PasswordField />
      {isRefused && <p role="alert">The account or the password is wrong.</p>}
      <button type="submit" className="button">
        Sign in
      </button>
    </form>
  );
}

function PasswordField() {
  return (
    <label>
      Password <input name="password" type="password" autoComplete="current-password" required />
    </label>
  );
}

const showModal = (dialog) => dialog?.showModal();

/** `confirm` is for the provider. It resolves to the password, or to nothing if the user closes the dialog. */
export function usePasswordDialog() {
  const [demand, setDemand] = useState();
  const confirm = ({ reason }) => new Promise((resolve) => setDemand({ reason, resolve, key: Math.random() }));
  function onClose({ target }) {
    setDemand(undefined);
    demand.resolve(target.returnValue === "confirm" ? target.querySelector("input").value : undefined);
  }
  const dialog = demand && (
    <dialog key={demand.key} ref={showModal} aria-labelledby="confirm-title" onClose={onClose}>
      <form className="card" method="dialog">
        <h2 id="confirm-title">Is it you?</h2>
        <p>{demand.reason}</p>
        <PasswordField />
        <div className="row">
          <button type="submit" className="button" value="confirm">
            Confirm
          </button>
          <button type="submit" className="button" formNoValidate>
            Not now
          </button>
        </div>
      </form>
    </dialog>
  );
  return { confirm, dialog };
}
