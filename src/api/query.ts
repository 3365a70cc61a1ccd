import { z } from 'zod';
import { validate } from '../support/validate.js';

type Property = z.core.JSONSchema.JSONSchema;

export function propertiesOf(schema: z.ZodType): Record<string, Property> {
  return z.toJSONSchema(schema, { unrepresentable: 'any' }).properties as Record<string, Property>;
}

/** A value that cannot be converted is left as text, so that the schema's error names the field. */
function typed(text: string, type: Property['type']): unknown {
  if (type === 'integer' && /^-?\d+$/.test(text)) return Number(text);
  if (type === 'boolean' && /^(true|false)$/i.test(text)) return text.toLowerCase() === 'true';
  return text;
}

/** Makes the function that reads a URL's query by the schema that the library uses for the same options. */
export function queryReader<Query>(schema: z.ZodType<Query>): (url: string) => Query {
  const types = new Map(Object.entries(propertiesOf(schema)).map(([name, { type }]) => [name, type]));
  return (url) => {
    const params = new URL(url, 'http://inbox').searchParams;
    const fields = [...new Set(params.keys())].flatMap((name) => {
      const values = params
        .getAll(name)
        .filter(Boolean)
        .map((text) => typed(text, types.get(name)));
      if (values.length === 0) return [];
      return [[name, values.length > 1 || types.get(name) === 'array' ? values : values[0]] as const];
    });
    return validate(schema, Object.fromEntries(fields));
  };
}
