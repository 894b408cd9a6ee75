export const key = (claimId, fireAt) => `flow-run:release:r1\0${claimId}\0${fireAt}`;
export const deadline = (claimId, fireAt) => ({ bundleSource: "flow-run:release:r1", runId: "r1", claimId, fireAt });
export const jsonStore = (pending, fired = []) => JSON.stringify({ version: 1, pending, fired }, null, 2);
export const logStore = (...entries) => entries.map((entry) => `${JSON.stringify(entry)}\n`).join("");
