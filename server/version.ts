import { createRequire } from "node:module";

// The package's own name finds package.json from the source and from dist/ alike.
export const VERSION: string = createRequire(import.meta.url)("tocsin/package.json").version;
