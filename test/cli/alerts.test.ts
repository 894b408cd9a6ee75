import { EventEmitter, once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { createClient } from "../../client/index.js";
import { startSidecar } from "../support/sidecar.js";
import { tempFile, tocsin } from "./command.js";

test("a chat hears of a failure and of a wait, and the commands that it is given run", async () => {
  const posts = [];
  const news = new EventEmitter();
  const chat = createServer(async (request, response) => {
    posts.push(await json(request));
    response.end("ok");
    news.emit("post");
  });
  await once(chat.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void chat.close());
  const targets = { chat: { http: `http://127.0.0.1:${chat.address().port}` }, dump: { command: "exit 3" } };
  const jobs = tempFile("jobs.json", JSON.stringify({ targets }));
  const flags = ["--allow-unauthenticated", "--jobs", jobs, "--alert-topic", "target:chat", "--alert-after", "1s"];
  const { address, log } = await startSidecar({ store: "memory", flags });
  const client = createClient({ address });
  onTestFinished(() => client.close());
  for (const topic of ["target:dump", "nobody"]) {
    await client.arm({ source: topic, claims: [{ id: "a", ttlSeconds: 0 }] }, { topic });
  }
  while (posts.length < 2) await once(news, "post");

  for (const [kind, topic] of [
    ["failures", "target:dump"],
    ["waiting", "nobody"],
  ]) {
    const { text, command } = posts.find((post) => post.kind === kind);
    expect(text).toContain(topic);
    const outcome = await tocsin([...command.split(" ").slice(1), "--address", address]);
    expect(outcome).toMatchObject({ code: 0, stdout: expect.stringContaining(topic) });
  }
  expect(log.filter(({ alertTopic }) => alertTopic)).toEqual([]);
});

test.each([
  ["target:caht", "names no target"],
  ["chat", "give target:chat"],
])("the alert topic %s is pointed out at the start", async (topic, advice) => {
  const jobs = tempFile("jobs.json", JSON.stringify({ targets: { chat: { command: "cat" } } }));
  const flags = ["--allow-unauthenticated", "--jobs", jobs, "--alert-topic", topic];
  const { log } = await startSidecar({ store: "memory", flags });
  expect(log.find(({ alertTopic }) => alertTopic === topic).msg).toContain(advice);
});
