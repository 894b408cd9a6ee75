export const PAGE = { limit: 1000 };
export const AWKWARD = [
  "a",
  "A",
  "a\0",
  "a\0b",
  "\0",
  "\x01",
  "a b",
  "a%",
  "a_",
  "a\\",
  "~",
  "\x7f",
  "é",
  "\uffff",
  "😀",
  '"\t\n',
];
export const idsOf = ({ records }) => records.map(({ id }) => id);
