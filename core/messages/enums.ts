import { invalid } from "../errors.js";

/** The engine's name for an enum value, by a table from names to values. Unspecified has none. */
export function nameOf<Name extends string>(
  table: Record<Name, number>,
  value: number,
  field: string,
): Name | undefined {
  if (value === 0) return undefined;
  const name = (Object.keys(table) as Name[]).find((candidate) => table[candidate] === value);
  if (name === undefined) throw invalid(`${field}: ${value} is not a value of this enum; use one that the API names`);
  return name;
}
