import type { z } from 'zod';
import type { Caller, Right } from '../access/types.js';
import type { Inbox } from '../library/inbox.js';

type ParamsOf<Path> = Path extends `${string}:${infer Name}/${infer Rest}`
  ? Name | ParamsOf<Rest>
  : Path extends `${string}:${infer Name}`
    ? Name
    : never;

export interface Call<Path, Query, Body> {
  params: Record<ParamsOf<Path>, string>;
  query: Query;
  body: Body;
  /** The `Idempotency-Key` header. */
  idempotencyKey?: string;
  traceparent?: string;
  caller: Caller;
  /** No body was sent, which reads as `{}`. */
  bodyless: boolean;
  /** Aborts when the caller leaves or the service stops. */
  signal: AbortSignal;
}

/** One operation of the API. The router and the OpenAPI document are both made from these. */
export interface Route<Path extends string = string, Query = unknown, Body = unknown, Result = unknown> {
  method: 'get' | 'put' | 'post' | 'patch' | 'delete';
  path: Path;
  /** The library's name for the same thing. */
  operationId: string;
  summary: string;
  /** What a key must be able to do. `any`: it need only be valid. */
  right: Right | 'any';
  query?: z.ZodType<Query>;
  body?: z.ZodType<Body>;
  /** Without one, the answer is 204. */
  response?: z.ZodType<Result>;
  /** Of the response. Default: JSON. With another, the result is a `TaskFile`. */
  mediaType?: string;
  status?: 201;
  /** With a `response`, undefined means 404. */
  handle(inbox: Inbox, call: Call<Path, Query, Body>): Promise<NoInfer<Result> | undefined>;
}

/** Infers the types of a route's call from its path and schemas. */
export function route<Path extends string, Query, Body, Result = void>(
  method: Route['method'],
  path: Path,
  definition: Omit<Route<Path, Query, Body, Result>, 'method' | 'path'>,
): Route {
  return { method, path, ...definition } as Route;
}
