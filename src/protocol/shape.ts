// Each record's fields are stated once, with zod. They give both its type and its schema in the OpenAPI document.
// Declare the schema as `z.ZodType<Name>`, so that editors show that name wherever another record embeds it.
import { z } from 'zod';

type Output<Fields extends z.ZodRawShape> = z.output<z.ZodObject<Fields>>;

/**
 * The type of an object with these fields. Keep them in a plain object: the compiler copies its doc comments to the
 * declaration files, but drops those written inside `z.object({ … })`.
 */
export type Shape<Fields extends z.ZodRawShape> = {
  [Name in keyof Output<Fields>]: Exclude<Output<Fields>[Name], undefined>;
};

export const text = z.string();
export const count = z.int();
/** ISO 8601. */
export const time = z.string();
