type DocumentErrorKind = "malformed" | "not-a-bundle" | "too-large";

/** A document that is refused as a whole. A fault in one claim is a `Skip` instead. */
export class DocumentError extends Error {
  override readonly name = "DocumentError";
  /** "not-a-bundle" is sound JSON of some other kind; "malformed" is broken JSON, or a broken bundle or manifest. */
  readonly kind: DocumentErrorKind;

  constructor(kind: DocumentErrorKind, message: string, options?: ErrorOptions) {
    super(message, options);
    this.kind = kind;
  }
}

const MAX_CLAIMS = 100_000;

/** Called before the claims are read: 16 MiB can hold millions of tiny ones. */
export function checkClaimCount(count: number): void {
  if (count > MAX_CLAIMS) {
    throw new DocumentError("too-large", "the document has more than the limit of 100,000 claims: split it");
  }
}
