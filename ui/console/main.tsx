import { createRoot } from "react-dom/client";
import "./styles/tokens.css";
import "./styles/base.css";
import "./styles/shell.css";
import "./styles/controls.css";
import "./styles/content.css";
import { adoptLinkedToken } from "./server/connection.js";
import { App } from "./shell/app.js";
import { restoreTheme } from "./shell/theme-switch.js";
import { ignoreHeldEnter } from "./ui/single-click.js";

adoptLinkedToken();
// A link that is pasted into an open console changes only the fragment.
addEventListener("hashchange", () => adoptLinkedToken() && location.reload());
restoreTheme();
addEventListener("keydown", ignoreHeldEnter);
createRoot(document.getElementById("root") as HTMLElement).render(<App />);
