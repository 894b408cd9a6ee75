import { inspect } from "node:util";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { type CrontabOptions, crontabAsJobsFile } from "../../../cli/import/crontab.js";
import type { Machine } from "../../../cli/import/machine.js";
import { parseJobsFile } from "../../../cli/jobs-file/jobs-file.js";

const machine: Machine = {
  user: "app",
  timezone: "Europe/Berlin",
  homes: new Map([
    ["app", "/home/app"],
    ["node", "/home/node"],
    ["deploy", "/srv"],
  ]),
  hasDirectory: (path) => path !== "/gone",
  hasProgram: (name) => ["node", "echo", "cat"].includes(name),
};

function imported(crontab: string, options: CrontabOptions = {}, path = "tab") {
  const { text, notes } = crontabAsJobsFile(crontab, path, { machine, ...options });
  const byId: Record<string, Record<string, unknown>> = parse(text).jobs;
  return { text, notes, ids: Object.keys(byId), jobs: Object.values(byId), stored: parseJobsFile(text, path).jobs };
}

test("a line runs as under cron, with the variables above it", () => {
  const { jobs, notes } = imported(
    [
      "@daily echo a",
      "A = ' x '",
      "B=$A # y",
      "C=",
      "SHELL=/bin/bash",
      "HOME=/srv",
      "CRON_TZ=Asia/Tokyo",
      "RANDOM_DELAY=5",
      "0 0 */2 * 5-0 echo b",
      "A=007",
      "CRON_TZ=",
      "-* * * * * -s echo c",
    ].join("\n"),
  );
  expect(notes).toEqual([]);
  expect(jobs[0]).toEqual({
    description: "tab, line 1",
    cron: "@daily",
    dialect: "vixie",
    timezone: "Europe/Berlin",
    catchUp: "skip",
    overlap: "allow",
    command: "echo a",
    stdin: "",
    cwd: "/home/app",
  });
  expect(jobs[1]).toMatchObject({
    cron: "0 0 */2 * 5-7",
    timezone: "Asia/Tokyo",
    shell: "/bin/bash",
    cwd: "/srv",
    jitter: "5m",
  });
  expect(jobs[1]?.env).toMatchObject({ A: " x ", B: "$A # y", C: "" });
  expect(jobs[2]).toMatchObject({ timezone: "Europe/Berlin", overlap: "skip", command: "echo c", env: { A: "007" } });
});

test.each([
  [String.raw`echo +\%F`, "echo +%F", ""],
  [String.raw`cat%a%%b\%c\d`, "cat", "a\n\nb%c\\d\n"],
  ["cat%a%", "cat", "a\n"],
  [String.raw`echo \\%a`, String.raw`echo \\`, "a\n"],
  ["echo a=b: {c} # d\te\u00a0\u001b\u2028f", "echo a=b: {c} # d\te\u00a0\u001b\u2028f", ""],
])("%j is a command and its input", (written, command, stdin) => {
  expect(imported(`* * * * * ${written}`).jobs).toMatchObject([{ command, stdin }]);
});

test("line ends, tabs and indentation change nothing", () => {
  const clean = "# nightly\nA=1\n30 2 * * * echo a\n";
  const saved = [
    clean.replaceAll("\n", "\r\n"),
    clean.replaceAll("\n", "\r"),
    "# nightly\n A = 1 \n\t30\t2  * * *\techo a ",
  ];
  for (const text of saved) expect(imported(text).text).toBe(imported(clean).text);
});

test("an id outlasts a move and other edits, identical lines both run, and no secret is stored", () => {
  const before = imported("KEY=hunter2\n# echo hunter2\n@daily echo hunter2\n@daily echo b\n");
  const after = imported("KEY=other\n@daily echo c\n\n@daily echo hunter2\n@daily echo hunter2\n");
  expect(after.ids.slice(1)).toEqual([before.ids[0], `${before.ids[0]}-2`]);
  expect(after.ids).not.toContain(before.ids[1]);
  expect(inspect(before.stored, { depth: null })).not.toContain("hunter2");
});

test("a date format that % cuts short gets a note", () => {
  const { notes } = imported("0 3 * * * echo $(date +%F)\n0 3 * * * echo $(date +\\%F)\n0 3 * * * cat%text\n");
  expect(notes).toEqual([expect.stringMatching(/^tab:1: % ends the command/)]);
});

test("what is not carried over is named with its line", () => {
  const { notes, jobs, text } = imported('MAILTO=ops\nMAILTO=""\n@reboot echo a\n0 0 31 2 * echo b\nTZ=UTC\na.b=1\n');
  expect(notes.map((note) => note.split(" ", 2).join(" "))).toEqual([
    "tab:1: MAILTO:",
    "tab:3: @reboot",
    "tab:4: the",
    "tab:5: TZ",
    'tab:6: "a.b"',
  ]);
  expect(jobs).toEqual([]);
  for (const note of notes) expect(text).toContain(`# ${note}`);
});

test("a system crontab is known by its users or its path, and only the user's own lines run", () => {
  const crontab = "@daily root echo a\n@daily app echo b\n@daily node echo c\n";
  const { jobs, notes } = imported(crontab);
  expect(jobs).toMatchObject([{ command: "echo b" }]);
  expect(notes).toEqual([expect.stringMatching(/^tab:1: .*"root"/), expect.stringMatching(/^tab:3: .*"node"/)]);
  expect(imported(crontab, { user: "node" }).jobs).toMatchObject([{ command: "echo c", cwd: "/home/node" }]);
  expect(imported("@daily deploy echo a").jobs).toEqual([]);
  expect(imported("@daily node echo a", {}, "/etc/cron.d/app").jobs).toEqual([]);
  expect(() => imported(crontab, { format: "user" })).toThrow('tab:1: "root" is a user');
});

test("a word that is a program as well as a user is a command, with a note", () => {
  expect(imported("@daily node app.js")).toMatchObject({
    jobs: [{ command: "node app.js" }],
    notes: [expect.stringContaining("tab:1:")],
  });
  expect(imported("@daily node app.js", { format: "user" }).notes).toEqual([]);
});

test.each([
  ["61 * * * * echo", "out of range"],
  ["* * * * *", "neither a job nor a variable"],
  ["*/5 * * * * * echo", "sixth time field"],
  ["export A=1", 'no "export"'],
  ["CRON_TZ=Mars", "not an IANA time zone"],
  ["@often echo", "not a known macro"],
  ["@daily root", "is a user"],
  ["@daily %input", "no command"],
  ["HOME=/gone", "not a directory"],
])("%j is a mistake on its line", (line, problem) => {
  expect(() => imported(`# first\n${line}\n`, { runsIn: "/" })).toThrow(new RegExp(`^tab:2: .*${problem}`));
});
