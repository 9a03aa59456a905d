// The protocol's values: keys, and the hashes that every server must compute alike.

import { createHash } from "node:crypto";

/**
 * @typedef {{ status: number, headers: [string, string][], body: Buffer }} Response
 * @typedef {{ status: number, headers: [string, string][], chunks: AsyncIterable<Buffer> }} StreamedResponse
 * @typedef {{ scope: string, operation: string, keyHeader?: string, method: string, target: string, body: Buffer }} Request
 */

const QUOTED = /^"((?:[^"\\]|\\["\\])*)"$/;
const KEY = /^[\x20-\x7e]{1,255}$/;

/**
 * @param {string} header the `Idempotency-Key` values, joined
 * @returns {string | undefined} the key, unless it is malformed
 */
export function parseKey(header) {
  const bare = header.includes(",") ? undefined : header;
  const key = header.startsWith('"') ? QUOTED.exec(header)?.[1]?.replace(/\\(.)/g, "$1") : bare;
  return key !== undefined && KEY.test(key) ? key : undefined;
}

/**
 * SHA-256 in hex, over counts and over fields with their lengths in front.
 * @param {(string | Buffer | number)[]} parts
 */
function digest(parts) {
  const hash = createHash("sha256");
  for (const part of parts) {
    const count = Buffer.alloc(4);
    count.writeUInt32BE(typeof part === "number" ? part : Buffer.byteLength(part));
    hash.update(count);
    if (typeof part !== "number") hash.update(part);
  }
  return hash.digest("hex");
}

/**
 * @param {Request} request
 * @param {string} key
 */
export function identityOf({ scope, operation }, key) {
  return digest([scope, operation, key]);
}

/** @param {Request} request */
export function fingerprintOf({ method, target, body }) {
  const url = new URL(/^https?:/i.test(target) ? target : `http://origin${target}`);
  const chosenHeaders = 0;
  return digest([method, url.pathname + url.search, chosenHeaders, body]);
}

/**
 * @param {number} status
 * @param {string} title
 * @returns {Response}
 */
export function problem(status, title) {
  const body = Buffer.from(JSON.stringify({ status, title }));
  return { status, headers: [["content-type", "application/problem+json"]], body };
}
