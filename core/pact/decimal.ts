// Exact arithmetic on amounts. An amount is text everywhere, so that it passes through JSON and databases unchanged.
// Each operation reads its operands as whole numbers of their finest digit, and writes the plain form: no exponent,
// no plus sign and no needless zeros.

const DECIMAL = /^([-+]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([-+]?\d{1,3}))?$/i;
/** Pact keeps at most 255 digits after the point. The limit also bounds the work that one value can cause. */
const MAX_DIGITS = 255;

interface Scaled {
  readonly units: bigint;
  readonly places: number;
}

/** The plain form of text such as `25.50` or `1e-8`, or undefined if it is not a decimal that Pact can hold. */
export function parseDecimal(text: string): string | undefined {
  const scaled = text.length > 2 * MAX_DIGITS + 2 ? undefined : read(text.trim());
  if (!scaled) return undefined;
  const plain = write(scaled);
  return plain.split(".").some((digits) => digits.length > MAX_DIGITS) ? undefined : plain;
}

/** The number of digits after the point, less trailing zeros. */
export function decimalPlaces(amount: string): number {
  return write(operand(amount)).split(".")[1]?.length ?? 0;
}

/** Negative, zero or positive, as for sorting. */
export function compareDecimals(left: string, right: string): number {
  const [a, b] = aligned(left, right);
  return a === b ? 0 : a < b ? -1 : 1;
}

export function addDecimals(left: string, right: string): string {
  const [a, b, places] = aligned(left, right);
  return write({ units: a + b, places });
}

/** As in a fee, which is a price times a whole amount of gas. */
export function multiplyDecimal(amount: string, times: number | bigint): string {
  const { units, places } = operand(amount);
  return write({ units: units * BigInt(times), places });
}

/** How many whole times `divisor` fits into `amount`, as in the gas that a fee buys. */
export function wholeQuotient(amount: string, divisor: string): bigint {
  const [a, b] = aligned(amount, divisor);
  return a / b;
}

function operand(amount: string): Scaled {
  const scaled = read(amount);
  if (!scaled) throw new RangeError("an amount is not a decimal");
  return scaled;
}

function aligned(left: string, right: string): [bigint, bigint, number] {
  const [a, b] = [operand(left), operand(right)];
  const places = Math.max(a.places, b.places);
  return [a.units * 10n ** BigInt(places - a.places), b.units * 10n ** BigInt(places - b.places), places];
}

function read(text: string): Scaled | undefined {
  const match = DECIMAL.exec(text);
  if (!match) return undefined;
  const [, sign, whole = "", fraction = "", exponent = "0"] = match;
  const units = BigInt(whole + fraction) * (sign === "-" ? -1n : 1n);
  const places = fraction.length - Number(exponent);
  return places < 0 ? { units: units * 10n ** BigInt(-places), places: 0 } : { units, places };
}

function write({ units, places }: Scaled): string {
  const digits = String(units < 0n ? -units : units).padStart(places + 1, "0");
  const point = digits.length - places;
  const fraction = digits.slice(point).replace(/0+$/, "");
  return `${units < 0n ? "-" : ""}${digits.slice(0, point)}${fraction && `.${fraction}`}`;
}
