import { createRoot } from "react-dom/client";
import "./styles/tokens.css";
import "./styles/base.css";
import "./styles/shell.css";
import "./styles/controls.css";
import "./styles/content.css";
import { App } from "./shell/app.js";
import { restoreTheme } from "./shell/theme-switch.js";
import { ignoreHeldEnter } from "./ui/single-click.js";

restoreTheme();
addEventListener("keydown", ignoreHeldEnter);
createRoot(document.getElementById("root") as HTMLElement).render(<App />);
