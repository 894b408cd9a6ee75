import { open as openPython } from "./worker-python.mjs";

export const open = (folder, options) => openPython(folder, options, { asyncio: true });
