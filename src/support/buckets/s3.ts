import {
  DeleteObjectCommand,
  GetObjectCommand,
  NoSuchKey,
  paginateListObjectsV2,
  PutObjectCommand,
  S3Client,
} from '@aws-sdk/client-s3';
import type { Bucket } from './bucket.js';

const SILENCE_MS = 30_000;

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
    // We keep a checksum of our own, and some stores refuse the client's.
    requestChecksumCalculation: 'WHEN_REQUIRED',
    responseChecksumValidation: 'WHEN_REQUIRED',
    requestHandler: { socketTimeout: SILENCE_MS },
  });
  const Bucket = url.hostname;
  const prefix = decodeURIComponent(url.pathname).replace(/\/*$/, '/').slice(1);
  const objectAt = (name: string): { Bucket: string; Key: string } => ({ Bucket, Key: prefix + name });

  return {
    async put(name, Body, abortSignal) {
      await client.send(new PutObjectCommand({ ...objectAt(name), Body }), { abortSignal });
    },

    async get(name, abortSignal) {
      try {
        const { Body } = await client.send(new GetObjectCommand(objectAt(name)), { abortSignal });
        return Body && Buffer.from(await Body.transformToByteArray());
      } catch (error) {
        if (error instanceof NoSuchKey) return undefined;
        throw error;
      }
    },

    async delete(name, abortSignal) {
      await client.send(new DeleteObjectCommand(objectAt(name)), { abortSignal });
    },

    async *list(folder) {
      for await (const page of paginateListObjectsV2({ client }, { Bucket, Prefix: `${prefix}${folder}/` })) {
        for (const { Key = '', LastModified } of page.Contents ?? [])
          yield { name: Key.slice(prefix.length), writtenAt: Number(LastModified) };
      }
    },
  };
}
