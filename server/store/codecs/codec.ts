// Maps each field of a type to its stored key, so that a rename in code never changes the stored format.

export interface Codec<T, Stored = unknown> {
  encode(value: T): Stored;
  decode(stored: Stored): T;
}

type Primitive = string | number | boolean | null;
type NestedField<T> = readonly [storedKey: string, codec: Codec<T>];

/** Every field is required. One that holds an object also needs a codec, as the object has keys of its own. */
type Fields<T> = {
  [K in keyof Required<T>]: NonNullable<T[K]> extends Primitive | readonly Primitive[]
    ? string
    : NestedField<NonNullable<T[K]>>;
};

/** Copies the listed fields that are present, in the listed order, and drops all others. */
export function defineCodec<T extends object>(fields: Fields<T>) {
  const mappings = Object.entries<string | NestedField<unknown>>(fields).map(([name, field]) =>
    typeof field === "string" ? { name, key: field } : { name, key: field[0], codec: field[1] },
  );
  return {
    storedKeys: new Set(mappings.map(({ key }) => key)),
    encode(value: T) {
      const stored: Record<string, unknown> = {};
      for (const { name, key, codec } of mappings) {
        if (!(name in value)) continue;
        const field = value[name as keyof T];
        stored[key] = codec && field != null ? codec.encode(field) : field;
      }
      return stored;
    },
    decode(stored: unknown) {
      const value: Record<string, unknown> = {};
      for (const { name, key, codec } of mappings) {
        const field = (stored as Record<string, unknown>)[key];
        if (field !== undefined) value[name] = codec && field !== null ? codec.decode(field) : field;
      }
      return value as T;
    },
  };
}

/** A field stored unchanged: user data, or a type whose keys the public API fixes. */
export const defineVerbatimField = <T>(storedKey: string): NestedField<T> => [
  storedKey,
  { encode: (value) => value, decode: (stored) => stored as T },
];

export const defineListCodec = <T>(codec: Codec<T>): Codec<T[], unknown[]> => ({
  encode: (values) => values.map(codec.encode),
  decode: (stored) => stored.map(codec.decode),
});

/** For a `text` column that holds JSON. */
export const defineTextCodec = <T>(codec: Codec<T>): Codec<T, string> => ({
  encode: (value) => JSON.stringify(codec.encode(value)),
  decode: (text) => codec.decode(JSON.parse(text)),
});
