// Shared by the API's schemas, the emails and the inspector.
export const MIN_PASSWORD_LENGTH = 12;
export const MAX_PASSWORD_LENGTH = 128;

/** Precedes the token in an emailed link. A fragment reaches no server's or proxy's log. */
export const PASSWORD_LINK_FRAGMENT = "#set-password=";
