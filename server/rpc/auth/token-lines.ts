/** What an Authorization header carries unchanged through every client and proxy. */
const TOKEN = /^[!-~]+$/;

export const TOKEN_RULE = "a token is ASCII letters, digits and punctuation, with no spaces";

export function isToken(text: string): boolean {
  return TOKEN.test(text);
}

/** The tokens in a file's text, less empty lines and `#` comments. An error never quotes the text. */
export function tokensIn(text: string): [string, ...string[]] {
  // Trimming takes a BOM too.
  const lines = text.split(/\r\n?|\n/).map((line) => line.trim());
  const counts = (line: string) => line !== "" && !line.startsWith("#");
  const faulty = lines.findIndex((line) => counts(line) && !isToken(line));
  if (faulty >= 0) throw new Error(`line ${faulty + 1} is not a token; ${TOKEN_RULE}, saved as UTF-8`);
  const [first, ...others] = lines.filter(counts);
  if (first === undefined) throw new Error("holds no token; write one on each line");
  return [first, ...others];
}
