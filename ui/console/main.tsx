import { createRoot } from "react-dom/client";
import "../react/styles.css";
import "./shell/shell.css";
import { App } from "./shell/app.js";
import { adoptLinkedToken } from "./token.js";
import { guardHistory } from "./unsaved.js";

adoptLinkedToken();
// A link that is pasted into an open console changes only the fragment.
addEventListener("hashchange", () => adoptLinkedToken() && location.reload());
guardHistory();
createRoot(document.getElementById("root") as HTMLElement).render(<App />);
