// A node's URL. Providers put credentials in its user, its path or its query, so it is held where neither a log nor
// JSON can reach it.

import { unescape as percentDecode } from "node:querystring";
import { badOption } from "../target.js";

/** Shorter parts of a path or a query are words such as `api`, and masking them would garble the node's reasons. */
const MIN_SECRET_LENGTH = 6;

export class NodeAddress {
  /** The URL, if it is only an origin and so holds no credentials. */
  readonly plainUrl: string | undefined;
  readonly #url: URL;
  readonly #authorization: string | undefined;
  readonly #secrets: readonly string[];

  constructor(text: string, field: string) {
    const url = URL.canParse(text) ? new URL(text) : undefined;
    if (url?.protocol !== "http:" && url?.protocol !== "https:") {
      throw badOption(field, "is not an HTTP URL; give one such as https://node.example");
    }
    if (url.pathname.includes("/chainweb/0.0")) {
      throw badOption(field, "has the path of the API, which Tocsin adds; end it before /chainweb/0.0");
    }
    this.plainUrl = url.href === `${url.origin}/` ? url.origin : undefined;
    const userInfo = [url.username, url.password];
    const basic = userInfo.some(Boolean) ? Buffer.from(percentDecode(userInfo.join(":"))).toString("base64") : "";
    const queryValues = url.search.split(/[?&]/).map((pair) => pair.slice(pair.indexOf("=") + 1));
    const parts = [url.username, ...url.pathname.split("/"), ...queryValues, ...url.searchParams.values()];
    this.#secrets = [basic, url.password || url.username, ...parts.filter(({ length }) => length >= MIN_SECRET_LENGTH)]
      .filter(Boolean)
      .flatMap((secret) => [secret, percentDecode(secret)])
      .sort((a, b) => b.length - a.length);
    this.#authorization = basic ? `Basic ${basic}` : undefined;
    url.username = "";
    url.password = "";
    url.hash = "";
    this.#url = url;
  }

  urlOf(path: string, query: string): string {
    const url = new URL(this.#url);
    url.pathname = `${url.pathname.replace(/\/+$/, "")}${path}`;
    url.search = [url.search.slice(1), query].filter(Boolean).join("&");
    return url.href;
  }

  headers(): Record<string, string> {
    return this.#authorization ? { authorization: this.#authorization } : {};
  }

  /** For text from the node or a proxy, which may repeat the request. */
  mask(text: string): string {
    return this.#secrets.reduce((masked, secret) => masked.replaceAll(secret, "***"), text);
  }
}
