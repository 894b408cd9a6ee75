/** An event of an iCalendar file, or a row of a list. */
export interface Holiday {
  readonly line: number;
  readonly name: string;
  /** Its days, counted from 1970. It is not called for one that the user leaves out, which thus cannot be refused. */
  days(): Iterable<number>;
}

/** Something that the user should know, but that does not stop the file from being read. */
export interface Note {
  readonly line: number;
  readonly text: string;
}

export interface Holidays {
  readonly holidays: readonly Holiday[];
  readonly notes: readonly Note[];
  /** Set if the file is known to hold days that may be working days, with nothing to tell them by. */
  readonly doubt?: Note | undefined;
}
