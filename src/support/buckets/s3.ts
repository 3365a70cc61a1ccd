import { hash } from 'node:crypto';
import { addAbortSignal, Readable } from 'node:stream';
import {
  DeleteObjectCommand,
  GetObjectCommand,
  paginateListObjectsV2,
  PutObjectCommand,
  S3Client,
  type S3ServiceException,
} from '@aws-sdk/client-s3';
import { TIMINGS } from '../../scheduling/timings.js';
import type { Bucket } from './bucket.js';

/** Stores differ in how they name a missing object, and Google's also answers 404 to deleting one. */
function ifMissing(error: Partial<S3ServiceException>): undefined {
  if (error.$metadata?.httpStatusCode !== 404 || error.name === 'NoSuchBucket') throw error;
}

/** `aws` holds the `AWS_*` settings. The client finds those of the environment by itself, but not those of `.env`. */
export function s3Bucket(url: URL, aws: Record<string, string | undefined>): Bucket {
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = aws;
  const endpoint = aws.AWS_ENDPOINT_URL_S3 ?? aws.AWS_ENDPOINT_URL;
  const client = new S3Client({
    endpoint,
    // Other makers' stores seldom have a host name for each bucket, or care about the region.
    forcePathStyle: endpoint !== undefined,
    region: aws.AWS_REGION ?? aws.AWS_DEFAULT_REGION ?? (endpoint && 'us-east-1'),
    profile: aws.AWS_PROFILE,
    credentials:
      accessKeyId && secretAccessKey
        ? { accessKeyId, secretAccessKey, sessionToken: aws.AWS_SESSION_TOKEN }
        : undefined,
    // Some stores refuse the client's newer checksums.
    requestChecksumCalculation: 'WHEN_REQUIRED',
    responseChecksumValidation: 'WHEN_REQUIRED',
    requestHandler: { socketTimeout: TIMINGS.archive.silenceTimeoutMs },
  });
  const Bucket = url.hostname;
  const prefix = decodeURIComponent(url.pathname).replace(/\/*$/, '/').slice(1);
  const objectAt = (name: string): { Bucket: string; Key: string } => ({ Bucket, Key: prefix + name });

  // A bucket with Object Lock demands a checksum, and MD5 is the one that stores have in common.
  const put: Bucket['put'] = async (name, bytes, signal) => {
    if (Buffer.isBuffer(bytes)) {
      const object = { ...objectAt(name), Body: bytes, ContentMD5: hash('md5', bytes, 'base64') };
      await client.send(new PutObjectCommand(object), { abortSignal: signal });
      return;
    }
    // The client does not listen for errors of a body.
    const failed = new AbortController();
    const Body = Readable.from(bytes.read(), { objectMode: false }).on('error', () => failed.abort());
    const object = { ...objectAt(name), Body, ContentLength: bytes.size, ContentMD5: bytes.md5 };
    const abortSignal = AbortSignal.any([signal, failed.signal]);
    await client.send(new PutObjectCommand(object), { abortSignal }).finally(() => Body.destroy());
  };

  return {
    put,

    putMarker: (name, bytes, _isNew, signal) => put(name, bytes, signal),

    async get(name, abortSignal) {
      const answer = await client
        .send(new GetObjectCommand(objectAt(name)), { abortSignal })
        .catch(ifMissing);
      return answer?.Body && Buffer.from(await answer.Body.transformToByteArray());
    },

    async read(name, abortSignal) {
      const answer = await client
        .send(new GetObjectCommand(objectAt(name)), { abortSignal })
        .catch(ifMissing);
      const body = answer?.Body as Readable | undefined;
      return (
        body &&
        addAbortSignal(
          abortSignal,
          body.on('error', () => undefined),
        )
      );
    },

    async delete(name, abortSignal) {
      await client.send(new DeleteObjectCommand(objectAt(name)), { abortSignal }).catch(ifMissing);
    },

    async *list(folder) {
      for await (const page of paginateListObjectsV2({ client }, { Bucket, Prefix: `${prefix}${folder}/` })) {
        for (const { Key = '', LastModified } of page.Contents ?? [])
          yield { name: Key.slice(prefix.length), writtenAt: Number(LastModified) };
      }
    },
  };
}
