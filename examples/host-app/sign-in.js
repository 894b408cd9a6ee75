// The app's own sign-in, which knows nothing of Tocsin: two accounts, and sessions in memory.
import { createHash, randomUUID, timingSafeEqual } from "node:crypto";
import { parse } from "cookie";
import express from "express";

function passwordFor(account) {
  const given = process.env[`${account.toUpperCase()}_PASSWORD`];
  if (given) return given;
  const password = randomUUID();
  console.log(`The password of "${account}" is ${password}`);
  return password;
}

const passwords = new Map(["writer", "reader"].map((account) => [account, passwordFor(account)]));
const sessions = new Map();
const digest = (text) => createHash("sha256").update(text).digest();
const sessionIn = (cookies) => parse(cookies ?? "").session;

export function isPasswordOf(account, text) {
  return (
    passwords.has(account) && typeof text === "string" && timingSafeEqual(digest(text), digest(passwords.get(account)))
  );
}

/** The account that a Cookie header is signed in to, if any. */
export const accountOf = (cookies) => sessions.get(sessionIn(cookies));

// A page of another origin can send neither a PUT nor a DELETE.
export const signIn = express
  .Router()
  .get("/", (request, response) => response.json({ account: accountOf(request.headers.cookie) }))
  .put("/", express.json(), (request, response) => {
    const { account, password } = request.body ?? {};
    if (!isPasswordOf(account, password)) return response.sendStatus(401);
    const session = randomUUID();
    sessions.set(session, account);
    response.cookie("session", session, { httpOnly: true, sameSite: "lax" }).sendStatus(204);
  })
  .delete("/", (request, response) => {
    sessions.delete(sessionIn(request.headers.cookie));
    response.clearCookie("session").sendStatus(204);
  });
