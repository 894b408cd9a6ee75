// Reads Kubernetes manifests into values that know their line, and keeps track of the keys that were read, so that
// every other key can be named as not carried over.

import { isNull, textOf } from "../jobs-file/values.js";
import { Mistake, readTree, type Tree } from "../jobs-file/yaml-tree.js";

/** One map of a manifest. Its lines count from the start of the file. */
export class Section {
  readonly line: number;
  readonly #members: ReadonlyMap<string, Tree>;
  readonly #linesBefore: number;
  readonly #read = new Set<string>();

  constructor(tree: Tree, name: string, linesBefore: number) {
    this.line = tree.line + linesBefore;
    if (tree.kind !== "map") throw new Mistake(this.line, `${name}: is not a map of fields`);
    this.#members = tree.members;
    this.#linesBefore = linesBefore;
  }

  lineOf(key: string): number {
    const member = this.#members.get(key);
    return member ? member.line + this.#linesBefore : this.line;
  }

  missing(key: string): never {
    throw new Mistake(this.line, `has no ${key}; add it`);
  }

  text(key: string): string | undefined {
    const tree = this.#take(key);
    return tree && this.#textOf(tree, key);
  }

  texts(key: string): string[] {
    return this.#items(key).map((item) => this.#textOf(item, key));
  }

  integer(key: string, min: number, max: number): number | undefined {
    const text = this.text(key);
    if (text === undefined) return undefined;
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new Mistake(this.lineOf(key), `${key}: use a whole number from ${min} to ${max}`);
  }

  section(key: string): Section | undefined {
    const tree = this.#take(key);
    return tree && new Section(tree, key, this.#linesBefore);
  }

  sections(key: string): Section[] {
    return this.#items(key).map((item) => new Section(item, key, this.#linesBefore));
  }

  /** The keys that hold something and that nothing has asked for. */
  unread(): string[] {
    const isEmpty = (tree: Tree) =>
      tree.kind === "scalar" ? isNull(tree) : (tree.kind === "map" ? tree.members.size : tree.items.length) === 0;
    return [...this.#members].filter(([key, tree]) => !this.#read.has(key) && !isEmpty(tree)).map(([key]) => key);
  }

  #take(key: string): Tree | undefined {
    this.#read.add(key);
    const tree = this.#members.get(key);
    return tree && !isNull(tree) ? tree : undefined;
  }

  #textOf(tree: Tree, key: string): string {
    return textOf({ ...tree, line: tree.line + this.#linesBefore }, key);
  }

  #items(key: string): readonly Tree[] {
    const tree = this.#take(key);
    if (tree && tree.kind !== "list") throw new Mistake(this.lineOf(key), `${key}: is not a list; write it as one`);
    return tree?.items ?? [];
  }
}

/** The objects of every document, with those of a List in its place. */
export function readManifests(text: string): { kind: string; object: Section }[] {
  let linesBefore = 0;
  // YAML allows three dashes at the start of a line only where a document begins.
  const documents = text.replace(/\r\n?/g, "\n").split(/(?<=\n)(?=---\s)/);
  return documents.flatMap((document) => {
    const offset = linesBefore;
    linesBefore += document.split("\n").length - 1;
    let tree: Tree;
    try {
      tree = readTree(document);
    } catch (error) {
      if (!(error instanceof Mistake)) throw error;
      const remedy = document.includes("{{") ? "; if this is a Helm template, render it first" : "";
      throw new Mistake(error.line + offset, error.message + remedy);
    }
    return isNull(tree) ? [] : objectsOf(new Section(tree, "the document", offset));
  });
}

/** The items of a CronJobList, as the API gives it, do not repeat their kind. */
function objectsOf(object: Section, impliedKind?: string): { kind: string; object: Section }[] {
  const kind = object.text("kind") ?? (impliedKind || object.missing("kind"));
  if (!kind.endsWith("List")) return [{ kind, object }];
  return object.sections("items").flatMap((item) => objectsOf(item, kind.slice(0, -"List".length)));
}
