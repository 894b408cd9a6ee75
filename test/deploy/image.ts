import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, statSync } from "node:fs";
import { basename, join, posix, relative } from "node:path";

const CONTAINER_PATH = /(?<=^|[\s=])\/(?=(?:app|build|etc|opt|usr|var)\b)/g;

/** Moves the absolute paths in a command line, or in one argument, under `root`. */
export const under = (root, text) => text.replace(CONTAINER_PATH, `${root}/`);

function instructions() {
  const lines = readFileSync("deploy/Dockerfile", "utf8").replaceAll("\\\n", " ").split("\n");
  return lines.filter((line) => /^[^#]/.test(line)).map((line) => /^(\w+) (.*)$/.exec(line).slice(1));
}

/** Follows deploy/Dockerfile with this machine's Node, each stage in a folder under `folder`. Returns the last. */
export function buildImage(folder) {
  const ignored = readFileSync(".dockerignore", "utf8").trim().split("\n");
  const stages = new Map();
  let stage: { root: string; workdir: string; env: Record<string, string> };

  function copy(words) {
    const from = stages.get(words.find((word) => word.startsWith("--from="))?.split("=")[1]);
    const sources = words.filter((word) => !word.startsWith("--"));
    const target = join(stage.root, posix.resolve(stage.workdir, sources.pop()));
    for (const source of sources.map((path) => join(from?.root ?? ".", path))) {
      const filter = (path) => from !== undefined || !ignored.includes(relative(".", path));
      const isFolder = statSync(source).isDirectory();
      cpSync(source, isFolder ? target : join(target, basename(source)), {
        recursive: true,
        verbatimSymlinks: true,
        filter,
      });
    }
  }

  const steps = {
    FROM(text) {
      const name = text.split(" AS ")[1] ?? "image";
      stage = { root: join(folder, name), workdir: "/", env: {} };
      stages.set(name, stage);
      mkdirSync(join(stage.root, "usr/local/bin"), { recursive: true });
    },
    WORKDIR(path) {
      stage.workdir = path;
      mkdirSync(join(stage.root, path), { recursive: true });
    },
    COPY: (text) => copy(text.split(" ")),
    RUN(line) {
      // Under `npm run`, the clone's own tools are on the PATH, and would hide one that the image lacks.
      const PATH = process.env.PATH.split(":")
        .filter((path) => !path.includes("node_modules"))
        .join(":");
      const env = { ...process.env, NODE_ENV: undefined, PATH };
      execFileSync("sh", ["-c", under(stage.root, line)], { cwd: join(stage.root, stage.workdir), env });
    },
    ENV: (text) => Object.assign(stage.env, Object.fromEntries(text.split(" ").map((pair) => pair.split("=")))),
    USER: (user) => Object.assign(stage, { user }),
    EXPOSE() {},
    HEALTHCHECK: (text) => Object.assign(stage, { healthcheck: JSON.parse(text.split(" CMD ")[1]) }),
    ENTRYPOINT: (text) => Object.assign(stage, { entrypoint: JSON.parse(text) }),
    CMD: (text) => Object.assign(stage, { cmd: JSON.parse(text) }),
  };
  for (const [name, text] of instructions()) steps[name](text);
  return stage;
}
