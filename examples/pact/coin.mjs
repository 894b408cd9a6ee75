// The little of Pact that the stand-in node runs: nested calls, literals, the `read-*` functions and the coin contract.
// Amounts are BigInts in units of 1e-12, and no number of a command passes through a float.

const PLACES = 12;
const ONE = 10n ** BigInt(PLACES);
const BASE_GAS = 100;
const TRANSFER_GAS = 600;

/** An amount in units. It throws if the text has more decimals than a coin does. */
export function units(text) {
  const [, sign, whole, fraction = "", exponent = "0"] =
    /^(-?)(\d+)(?:\.(\d+))?(?:e([+-]?\d{1,3}))?$/i.exec(text) ?? [];
  if (whole === undefined) throw new Error(`Not a decimal: ${text}`);
  const digits = BigInt(sign + whole + fraction);
  const shift = BigInt(PLACES + Number(exponent) - fraction.length);
  if (shift >= 0n) return digits * 10n ** shift;
  if (digits % 10n ** -shift !== 0n) throw new Error(`Amount violates minimum precision: ${text}`);
  return digits / 10n ** -shift;
}

/** The shortest text of an amount that still has a point. */
export function decimal(amount) {
  const fraction = String(amount % ONE).padStart(PLACES, "0");
  return `${amount / ONE}.${fraction.replace(/0+$/, "") || "0"}`;
}

/** A node writes a decimal as a bare number if JavaScript could hold its digits, and otherwise as text. */
function decimalResult(amount) {
  const text = decimal(amount);
  return Number.isSafeInteger(Number(text.replace(/\.0$|\./, ""))) ? Number(text) : { decimal: text };
}

/** Reads JSON as Pact does: a bare number is a decimal. Each becomes `{decimal: text}` or `{int: text}`. */
export function parseValues(json) {
  JSON.parse(json);
  const marked = json.replace(/"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g, (token) =>
    token.startsWith('"') ? token : `{"decimal":"${token}"}`,
  );
  return JSON.parse(marked, (key, value) => (key === "int" || key === "decimal" ? (value?.decimal ?? value) : value));
}

/** The expressions of some code. A call is `{call, args}`, and anything else is `{value}`. */
export function parseCode(code) {
  const tokens = code.match(/;.*|"(?:[^"\\]|\\.)*"|[()[\]"]|[^\s,;()[\]"]+/g) ?? [];
  const rest = tokens.filter((token) => !token.startsWith(";")).reverse();
  function until(end) {
    const items = [];
    while (rest.at(-1) !== end) items.push(next());
    rest.pop();
    return items;
  }
  function next() {
    const token = rest.pop();
    if (token === undefined || /^[)\]"]$/.test(token)) throw new Error(`Unexpected ${token ?? "end of input"}`);
    if (token === "(") return { call: rest.pop(), args: until(")") };
    if (token === "[") return { call: "list", args: until("]") };
    if (token.startsWith('"')) return { value: JSON.parse(token) };
    if (token.startsWith("'")) return { value: token.slice(1) };
    if (token === "true" || token === "false") return { value: token === "true" };
    if (/^-?\d+(\.\d+)?$/.test(token)) return { value: token.includes(".") ? { decimal: token } : { int: token } };
    return { call: token, args: [] };
  }
  return until(undefined);
}

/** One run of a command, on its own copy of the accounts. The functions that a test defines get it first. */
export class Transaction {
  gas = BASE_GAS;
  events = [];
  continuation = null;
  #transferred = new Map();

  constructor(command, accounts, functions) {
    this.command = command;
    this.data = command.data;
    this.accounts = new Map(accounts);
    this.functions = functions;
  }

  /** The value of the code's last expression. */
  run() {
    const evaluate = ({ call, args, value }) => {
      if (call === undefined) return value;
      const body = this.functions.get(call) ?? BUILT_IN.get(call);
      if (!body) throw new Error(`Cannot find module or function: ${call}`);
      return body(this, ...args.map(evaluate));
    };
    const value = parseCode(this.command.code).map(evaluate).at(-1);
    const { gasLimit } = this.command;
    if (this.gas > gasLimit) throw new Error(`Gas limit (${gasLimit}) exceeded: ${this.gas}`);
    return value;
  }

  account(name) {
    if (!this.accounts.has(name)) throw new Error(`No value found in table coin_coin-table for key: ${name}`);
    return this.accounts.get(name);
  }

  credit(name, amount) {
    const account = this.account(name);
    if (account.balance + amount < 0n) throw new Error("Insufficient funds");
    this.accounts.set(name, { ...account, balance: account.balance + amount });
  }

  /** Takes the price of the whole gas limit from the sender. */
  buyGas() {
    const { sender, signers, gasLimit, gasPrice } = this.command;
    const { key, gasStation } = this.account(sender);
    if (gasStation) {
      const payers = signers.flatMap(({ clist }) => clist.filter(({ name }) => name.endsWith(".GAS_PAYER")));
      if (payers.length > 1) throw new Error("Multiple gas payer capabilities");
      if (payers.length === 0) throw new Error("Capability not acquired: GAS_PAYER");
      const [, limit, price, ...others] = payers[0].args;
      if (limit?.int === undefined || price?.decimal === undefined || others.length > 0) {
        throw new Error("Type check failed: GAS_PAYER takes a user, an integer and a decimal");
      }
    } else {
      this.#enforceKey(key, ({ name, args }) => name === "coin.GAS" && args.length === 0, true);
    }
    this.credit(sender, -BigInt(gasLimit) * units(gasPrice));
  }

  /** The amount is `{decimal: text}`. */
  transfer(from, to, amount) {
    if (amount?.decimal === undefined) throw new Error("Type check failed: the amount is not a decimal");
    const moved = units(amount.decimal);
    if (from === to) throw new Error("sender cannot be the receiver of a transfer");
    if (moved <= 0n) throw new Error("transfer amount must be positive");
    const matches = ({ name, args }) => name === "coin.TRANSFER" && args[0] === from && args[1] === to;
    const granted = this.command.signers.flatMap(({ clist }) => clist).find(matches);
    if (!granted) throw new Error(`Managed capability not installed: (coin.TRANSFER "${from}" "${to}")`);
    if (granted.args[2]?.decimal === undefined) throw new Error("Type check failed: TRANSFER takes a decimal");
    const total = (this.#transferred.get(granted) ?? 0n) + moved;
    if (total > units(granted.args[2].decimal)) throw new Error("TRANSFER exceeded for balance");
    this.#transferred.set(granted, total);
    this.#enforceKey(this.account(from).key, matches, false);
    this.credit(from, -moved);
    this.credit(to, moved);
    this.gas += TRANSFER_GAS;
    this.events.push(transferEvent(from, to, moved));
    return "Write succeeded";
  }

  #enforceKey(key, inScope, allowsUnscoped) {
    const signs = ({ pubKey, clist }) => pubKey === key && (clist.some(inScope) || (allowsUnscoped && !clist.length));
    if (!this.command.signers.some(signs)) throw new Error(`Keyset failure (keys-all): [${key?.slice(0, 8)}...]`);
  }
}

export const transferEvent = (from, to, amount) => ({
  params: [from, to, decimalResult(amount)],
  name: "TRANSFER",
  module: { namespace: null, name: "coin" },
  moduleHash: "A".repeat(43),
});

/** A `read-*` function. `convert` gives undefined for a value of another type. */
const reader = (name, convert) => [
  name,
  ({ data }, key) => {
    const value = Object.hasOwn(data, key) ? convert(data[key]) : undefined;
    if (value === undefined) throw new Error(`${name} failure: ${key}`);
    return value;
  },
];

const BUILT_IN = new Map([
  reader("read-msg", (value) => value),
  reader("read-keyset", (value) => (Array.isArray(value) || Array.isArray(value?.keys) ? value : undefined)),
  reader("read-string", (value) => (typeof value === "string" ? value : undefined)),
  reader("read-integer", (value) => (value?.int === undefined ? undefined : value)),
  reader("read-decimal", (value) => {
    const text = value?.decimal ?? value?.int ?? value;
    return typeof text === "string" && /^-?\d/.test(text) ? { decimal: text } : undefined;
  }),
  ["list", (_, ...items) => items],
  ["coin.transfer", (transaction, from, to, amount) => transaction.transfer(from, to, amount)],
  ["coin.get-balance", (transaction, name) => decimalResult(transaction.account(name).balance)],
]);
