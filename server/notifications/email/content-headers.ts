// Many servers leave Content-Type or Content-Transfer-Encoding unsigned, and changing them changes which text
// comes first. So the format is inferred from the signed body; unsigned headers only select among compatible formats.

const BOUNDARY = /^(?:This is a .{1,60} MIME.*)?\s*--([^\s"\\]{1,70})\r?\n/i;
const HTML = /^\s*<(!doctype|html|head|body|meta|div|p|span)[\s>]/i;
/** ASCII-compatible charsets, which excludes UTF-7. */
const CHARSET =
  /charset="?(iso-8859-\d+|windows-\d+|koi8-[ru]|iso-2022-jp|shift_jis|euc-..|gb\w+|big5|ks_c_5601-1987)/i;

const getHeader = (head: string, name: string) =>
  new RegExp(`^${name}\\s*:(.*(?:\\r?\\n[ \\t].*)*)`, "im").exec(head)?.[1];

function inferEncoding(declared: string | undefined, body: string) {
  const encoding = declared?.trim().toLowerCase();
  if (encoding === "base64" && !/[^A-Za-z0-9+/=\r\n]/.test(body)) return encoding;
  // Decoded as quoted-printable, "approve=0A" would insert a line break into the first line.
  return encoding === "quoted-printable" && !/=0[AD]/i.test(body) ? encoding : "8bit";
}

function inferContentType(declared: string | undefined, bodyPrefix: string) {
  // format=flowed is the conservative choice: a line that ends in a space may continue on the next.
  const type = HTML.test(bodyPrefix) ? "text/html" : "text/plain; format=flowed";
  return `${type}; charset=${CHARSET.exec(declared ?? "")?.[1] ?? "utf-8"}`;
}

/** Returns the content headers that are missing from `signed`. */
export function inferContentHeaders(signed: string[], message: { head: Buffer; body: Buffer }): string[] {
  const [signedHead, head, body] = [
    signed.join("\n"),
    message.head.toString("latin1"),
    message.body.toString("latin1"),
  ];
  const [TYPE, ENCODING] = ["Content-Type", "Content-Transfer-Encoding"];
  const bodyPrefix = body.slice(0, 300);
  const encoding = getHeader(signedHead, ENCODING) ?? inferEncoding(getHeader(head, ENCODING), body);
  const [, boundary] = BOUNDARY.exec(bodyPrefix) ?? [];
  const type =
    boundary && body.includes(`\n--${boundary}--`)
      ? `multipart/alternative; boundary="${boundary}"`
      : inferContentType(
          getHeader(head, TYPE),
          /base64/i.test(encoding) ? Buffer.from(bodyPrefix, "base64").toString() : bodyPrefix,
        );
  const contentHeaders = { [TYPE]: type, [ENCODING]: encoding };
  return Object.entries(contentHeaders).flatMap(([name, value]) =>
    getHeader(signedHead, name) ? [] : `${name}: ${value}`,
  );
}
