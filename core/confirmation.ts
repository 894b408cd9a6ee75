// How an app's server demands a fresh confirmation from the screens. Both values are in `encodeURIComponent`'s form.

/** The metadata of a PERMISSION_DENIED that is a demand. It holds the text for the app's dialog. */
export const CONFIRM_METADATA = "tocsin-confirm";

/** The header of the repeated call. It holds the proof that the dialog gave. */
export const CONFIRMATION_HEADER = "tocsin-confirmation";
