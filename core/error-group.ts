// Errors with one cause seldom have one text: each names its own order, request, address or time. Two errors are of one
// group if they are equal once such parts are blanked. A number that says what went wrong is kept, so HTTP 500 and 404,
// two exit codes, or two ports that refuse a connection stay apart. Such a number is known by the words around it.

/** The cause stands at the start. What follows is mostly a stack or a response body. */
const COMPARED_CHARACTERS = 500;
/** Of the blanked text. Far less than the above, so that the lengths of ids do not decide where it is cut. */
const PATTERN_CHARACTERS = 160;

const STACK = /\n\s+at [\s\S]*/;
/** Python puts the stack first, and the cause after it. */
const TRACEBACK = /Traceback \(most recent call last\):(?:\r?\n .*)*/g;
const CODE_WORDS =
  "http(?:/[\\d.]+)?|status|code|exit|exited|errno|err|error|signal|sqlstate|answered|returned|responded";

/** Numbers that tell causes apart. */
const KEPT = [
  // HTTP 503, exited with 2, "statusCode": 429
  `(?:${CODE_WORDS})(?: with)?[\\s"':=(#]{1,4}-?\\d[\\da-z]{0,4}`,
  // 503 Service Unavailable, 404 Client Error, or a status that opens the text
  "\\b[1-5]\\d\\d(?= (?:bad|unauthorized|payment required|forbidden|conflict|gone|too many|internal|service|gateway|client error|server error)\\b)",
  "^[1-5]\\d\\d",
  "[([][45]\\d\\d(?=[)\\]])",
  // ORA-00942
  "\\b(?:ora|pls|tns)-\\d{5}",
].map((pattern) => `${pattern}(?![\\da-z]|[.:-]\\d)`);

/** Parts that differ from one fire to the next, and that hold more than digits. */
const BLANKED = [
  "[\\da-f]{8}(?:-[\\da-f]{4}){3}-[\\da-f]{12}",
  "[\\w.+-]{1,64}@[\\w-]+(?:\\.[\\w-]+)+",
  // A URL's query.
  "\\?[\\w%.-]+=[^\\s\"']*",
  "\\b(?:mon|tue|wed|thu|fri|sat|sun),? (?:\\d+ [a-z]{3}|[a-z]{3} +\\d+)",
  "\\d{4}-\\d\\d-\\d\\d(?:[t ][\\d:.]+(?:z|[+-][\\d:]+)?)?",
  // 250ms, 1m30.5s
  "\\b(?:\\d+(?:\\.\\d+)?(?:ns|µs|us|ms|s|m|h))+\\b",
];

const ADDRESS = "(?:\\d{1,3}(?:\\.\\d{1,3}){3}|localhost|\\[[\\da-f:]+\\]|::1):(?<port>\\d{1,5})\\b";
const PART = new RegExp(
  `(?<kept>${KEPT.join("|")})|${ADDRESS}|${BLANKED.join("|")}|(?<word>[a-z]*\\d[\\da-z]*|\\b[a-f]{8,}\\b)`,
  "gi",
);
/** From here on the system hands out ports, to the calling side. */
const FIRST_EPHEMERAL_PORT = 32_768;
/** Such as s3, utf8 and sha256, where the digits are part of a name. */
const NAME_WITH_DIGITS = /^(?:s3|ec2|k8s|[a-z]*(?:utf|sha|md|ipv|tls|base|int|oauth|x)\d{1,3})$/i;

/** Twelve hexadecimal digits, which are the same for errors that differ only in such parts as ids, times and counts. */
export function errorGroupOf(error: string): string {
  const blanked = error
    .replace(TRACEBACK, "")
    .slice(0, COMPARED_CHARACTERS)
    .replace(STACK, "")
    .trim()
    .replace(PART, (part, ...rest) => {
      const { kept, port, word } = rest.at(-1) as Record<string, string | undefined>;
      if (kept || (word && NAME_WITH_DIGITS.test(word))) return part;
      return port && Number(port) < FIRST_EPHEMERAL_PORT ? `#:${port}` : "#";
    });
  // 1,024.5 and 7 are both one number.
  return digestOf(
    blanked
      .replace(/-?#(?:[.,:-]#)*/g, "#")
      .replace(/\s+/g, " ")
      .slice(0, PATTERN_CHARACTERS),
  );
}

export function isErrorGroup(text: string): boolean {
  return /^[\da-f]{12}$/.test(text);
}

/** Two multiplicative hashes of 24 bits each. A browser has no digest that answers at once. */
function digestOf(text: string): string {
  return [0x01000193, 0x5bd1e995]
    .map((factor) => {
      let hash = 0x811c9dc5;
      for (let at = 0; at < text.length; at++) {
        hash = Math.imul(hash ^ text.charCodeAt(at), factor);
        hash ^= hash >>> 15;
      }
      return (hash >>> 8).toString(16).padStart(6, "0");
    })
    .join("");
}
