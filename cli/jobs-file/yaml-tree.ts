import { isAlias, isMap, isScalar, LineCounter, type ParsedNode, parseDocument, type YAMLMap } from "yaml";
import { quote } from "../../core/errors.js";

const MAX_DEPTH = 64;
const MAX_ALIASED_CHARACTERS = 16 * 1024 * 1024;
/** A value that starts like `@daily`, or like a cron expression's star. */
const NEEDS_QUOTES = /([\w-]+):\s+(\*[\s/].*?|@.*?)\s*(?:\s#.*)?$/;
export const NO_BREAK_SPACE = /[\u00a0\u2007\u202f]/;
/** Where a space is syntax: as indentation, after a list's dash, or after a colon. */
const PASTED_SPACE = new RegExp(`(^-?|:)${NO_BREAK_SPACE.source}`);
const PASTED_PROBLEM = "has a no-break space, which YAML reads as text; type a plain one";

/** `size` is about its length in characters, with aliases written out. */
export type Tree = { readonly line: number; readonly size: number } & (
  | { readonly kind: "scalar"; readonly text: string; readonly value: unknown }
  | { readonly kind: "list"; readonly items: readonly Tree[] }
  | { readonly kind: "map"; readonly members: ReadonlyMap<string, Tree> }
);

/** A mistake on a line. Its message starts with the field, where there is one. */
export class Mistake extends Error {
  readonly line: number;

  constructor(line: number, message: string) {
    super(message);
    this.line = line;
  }
}

function parse(text: string, lineCounter?: LineCounter) {
  const document = parseDocument(text, {
    lineCounter,
    schema: "core",
    resolveKnownTags: false,
    intAsBigInt: true,
    prettyErrors: false,
    // The library's own check takes quadratic time, and does not name the key.
    uniqueKeys: false,
  });
  return { document, fault: document.errors[0] ?? document.warnings[0] };
}

/**
 * The offset of the no-break space that causes a fault, if plain spaces would cure it. The parser stumbles a line or so
 * before or after the cause, so this takes the nearest, and prefers those that stand where a space is syntax.
 */
function pastedSpaceBehind(text: string, faultAt: number): number | undefined {
  const everywhere = new RegExp(NO_BREAK_SPACE, "g");
  const offsets = [...text.matchAll(everywhere)].map(({ index }) => index);
  if (offsets.length === 0 || parse(text.replace(everywhere, " ")).fault?.pos[0] === faultAt) return undefined;
  const inSyntax = offsets.filter((offset) => /^$|[\s:,"'\]}|>-]/.test(text[offset - 1] ?? ""));
  return (inSyntax.length > 0 ? inSyntax : offsets).reduce((nearest, offset) =>
    Math.abs(offset - faultAt) < Math.abs(nearest - faultAt) ? offset : nearest,
  );
}

/** Reads YAML 1.2, and so JSON, into values that know their line and how they were written. */
export function readTree(written: string): Tree {
  const text = written.replace(/\r\n?/g, "\n");
  const lineCounter = new LineCounter();
  const lineAt = (offset: number) => Math.max(lineCounter.linePos(offset).line, 1);
  const syntaxMistake = (line: number, problem: string) => {
    const start = text.split("\n")[line - 1]?.slice(0, 200) ?? "";
    if (start.startsWith("```"))
      return new Mistake(line, "``` is Markdown's fence, and no part of YAML; delete the line");
    const [, key, value] = NEEDS_QUOTES.exec(start) ?? [];
    if (value === undefined) return new Mistake(line, problem);
    return new Mistake(line, `${key}: YAML gives a leading ${value[0]} a meaning; put it in quotes: ${quote(value)}`);
  };
  const { document, fault } = parse(text, lineCounter);
  if (fault) {
    const pastedAt = pastedSpaceBehind(text, fault.pos[0]);
    if (pastedAt !== undefined) {
      const { line, col } = lineCounter.linePos(pastedAt);
      throw new Mistake(line, `column ${col} ${PASTED_PROBLEM}`);
    }
    const problem =
      fault.code === "MULTIPLE_DOCS"
        ? "a second document starts here; keep all jobs in one"
        : `is not valid YAML or JSON (${fault.message.slice(0, 200)})`;
    throw syntaxMistake(lineAt(fault.pos[0]), problem);
  }

  const anchors = new Map<string, Tree>();
  let aliasedCharacters = 0;

  /** A member of a map counts as on the line of its key. */
  function convert(node: ParsedNode | null, line: number, depth: number): Tree {
    if (node === null) return { kind: "scalar", text: "", value: null, line, size: 1 };
    if (depth > MAX_DEPTH) throw new Mistake(line, `is nested deeper than ${MAX_DEPTH} levels; flatten it`);
    if (isAlias(node)) return follow(node.source, line);
    let tree: Tree;
    if (isScalar(node)) {
      if (node.type === "PLAIN" && PASTED_SPACE.test(node.source)) {
        // A plain value can run over several lines, as it does when the next one is indented with such spaces.
        const index = text
          .slice(node.range[0], node.range[1])
          .search(new RegExp(`(?<=^-?|[\\s:])${NO_BREAK_SPACE.source}`));
        throw new Mistake(lineAt(node.range[0] + Math.max(index, 0)), `${quote(node.source)} ${PASTED_PROBLEM}`);
      }
      tree = { kind: "scalar", text: node.source, value: node.value, line, size: node.source.length + 1 };
    } else if (isMap(node)) {
      const members = membersOf(node, depth + 1);
      const size = [...members].reduce((sum, [key, member]) => sum + key.length + member.size, 2);
      tree = { kind: "map", members, line, size };
    } else {
      const items = node.items.map((item) => convert(item, lineAt(item.range[0]), depth + 1));
      tree = { kind: "list", items, line, size: items.reduce((sum, item) => sum + item.size, 2) };
    }
    if (node.anchor) anchors.set(node.anchor, tree);
    return tree;
  }

  function follow(anchor: string, line: number): Tree {
    const tree = anchors.get(anchor);
    if (!tree) throw syntaxMistake(line, `${quote(`*${anchor}`)} names no anchor above it; add one, or use quotes`);
    aliasedCharacters += tree.size;
    if (aliasedCharacters > MAX_ALIASED_CHARACTERS) throw new Mistake(line, "aliases expand to over 16 MiB; use fewer");
    return { ...tree, line };
  }

  function membersOf(map: YAMLMap.Parsed, depth: number): Map<string, Tree> {
    const own = new Map<string, Tree>();
    const merged = new Map<string, Tree>();
    for (const pair of map.items) {
      const line = lineAt((pair.key ?? map).range[0]);
      const key = convert(pair.key, line, depth);
      if (key.kind !== "scalar") throw new Mistake(line, "a key is a list or a map; put text like {{this}} in quotes");
      const member = convert(pair.value, line, depth);
      if (key.text === "<<" && isScalar(pair.key) && pair.key.type === "PLAIN") {
        for (const source of member.kind === "list" ? member.items : [member]) {
          if (source.kind !== "map") throw new Mistake(line, "<<: merges only maps; write it like <<: *shared");
          for (const [name, value] of source.members) if (!merged.has(name)) merged.set(name, value);
        }
        continue;
      }
      const first = own.get(key.text);
      if (first) throw new Mistake(line, `${quote(key.text)} is given on line ${first.line} too; keep one`);
      own.set(key.text, member);
    }
    return new Map([...merged, ...own]);
  }

  return convert(document.contents, lineAt(document.contents?.range[0] ?? 0), 0);
}
