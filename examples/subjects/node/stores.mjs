// The stores, in the protocol's layouts, so that keys are shared with any server that keeps to them.

import { createHash } from "node:crypto";

import { postgresPool, quoted, valkeyConnection } from "./connection.mjs";

/**
 * @typedef {import("./protocol.mjs").Response} Response
 * @typedef {{ fingerprint: string, token: string, leaseMs: number, ttlMs: number }} Claim
 * @typedef {{ fingerprint: string, response?: Response }} Record
 * @typedef {object} Store
 * @property {(identity: string, claim: Claim) => Promise<Record | undefined>} claim gives the record that is in the way
 * @property {(identity: string, token: string, response: Response) => Promise<unknown>} complete
 * @property {(identity: string, token: string) => Promise<unknown>} release
 */

const DEADLINE_MS = 5000;

/**
 * @param {string} kind
 * @param {import("./connection.mjs").Urls} urls
 * @param {{ table: string, prefix: string }} names
 */
export function openStore(kind, urls, { table, prefix }) {
  return kind === "postgres" ? postgresStore(urls.postgres, quoted(table)) : valkeyStore(urls.valkey, prefix);
}

/**
 * @param {string} url
 * @param {string} table
 * @returns {Store}
 */
function postgresStore(url, table) {
  const pool = postgresPool(url, 4, DEADLINE_MS);
  const now = "clock_timestamp()";
  // A claim that finds its own token is a retry whose first reply was lost.
  const isFree = `old.expires_at <= ${now}
    OR (old.token IS NOT NULL AND old.fingerprint = $2 AND (old.token = $3 OR old.lease_expires_at <= ${now}))`;
  const isHeld = `identity = $1 AND token = $2 AND expires_at > ${now}`;
  const read = `SELECT fingerprint, status, headers, body FROM ${table} AS old WHERE identity = $1 AND NOT (${isFree})`;
  const take = `INSERT INTO ${table} AS old (identity, fingerprint, token, lease_expires_at, expires_at)
    VALUES ($1, $2, $3, ${now} + $4 * interval '1 ms', ${now} + $5 * interval '1 ms')
    ON CONFLICT (identity) DO UPDATE SET fingerprint = $2, token = $3, lease_expires_at = excluded.lease_expires_at,
      expires_at = excluded.expires_at, status = NULL, headers = NULL, body = NULL
    WHERE ${isFree}`;
  const complete = `UPDATE ${table} SET token = NULL, lease_expires_at = NULL, status = $3, headers = $4, body = $5
    WHERE ${isHeld}`;
  /** @param {string} hex */
  const bytes = (hex) => Buffer.from(hex, "hex");

  return {
    async claim(identity, { fingerprint, token, leaseMs, ttlMs }) {
      const claimant = [bytes(identity), bytes(fingerprint), token];
      // A write that loses means that somebody else's won, so read again.
      for (let round = 0; round < 10; round++) {
        const [row] = (await pool.query(read, claimant)).rows;
        if (row) {
          const response = row.status === null ? undefined : { status: row.status, headers: row.headers, body: row.body };
          return { fingerprint: row.fingerprint.toString("hex"), response };
        }
        if ((await pool.query(take, [...claimant, leaseMs, ttlMs])).rowCount) return undefined;
      }
      throw new Error("the record keeps changing");
    },
    complete: (identity, token, { status, headers, body }) =>
      pool.query(complete, [bytes(identity), token, status, JSON.stringify(headers), body]),
    release: (identity, token) => pool.query(`DELETE FROM ${table} WHERE ${isHeld}`, [bytes(identity), token]),
  };
}

const CLAIM = `
  local time = redis.call('TIME')
  local now = time[1] * 1000 + math.floor(time[2] / 1000)
  local old = redis.call('HMGET', KEYS[1], 'fingerprint', 'status', 'headers', 'body', 'token', 'lease')
  local can_take_over = old[5] and old[1] == ARGV[1] and (old[5] == ARGV[2] or tonumber(old[6]) <= now)
  if old[1] and not can_take_over then return old end
  redis.call('HSET', KEYS[1], 'fingerprint', ARGV[1], 'token', ARGV[2], 'lease', string.format('%.0f', now + ARGV[3]))
  redis.call('PEXPIRE', KEYS[1], ARGV[4])`;
const COMPLETE = `
  if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] then return end
  redis.call('HSET', KEYS[1], 'status', ARGV[2], 'headers', ARGV[3], 'body', ARGV[4])
  redis.call('HDEL', KEYS[1], 'token', 'lease')`;
const RELEASE = `
  if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] then return end
  redis.call('DEL', KEYS[1])`;

/**
 * @param {string} url
 * @param {string} prefix
 * @returns {Store}
 */
function valkeyStore(url, prefix) {
  const withClient = valkeyConnection(url, DEADLINE_MS);
  /** @param {string} lua */
  function script(lua) {
    const hash = createHash("sha1").update(lua).digest("hex");
    /** @type {(identity: string, ...values: (string | number | Buffer)[]) => Promise<unknown>} */
    return (identity, ...values) =>
      withClient((client) => {
        const rest = [1, `${prefix}:${identity}`, ...values];
        return client.callBuffer("EVALSHA", hash, ...rest).catch((error) => {
          if (!String(error).includes("NOSCRIPT")) throw error;
          return client.callBuffer("EVAL", lua, ...rest);
        });
      });
  }
  const [claim, complete, release] = [script(CLAIM), script(COMPLETE), script(RELEASE)];

  return {
    async claim(identity, { fingerprint, token, leaseMs, ttlMs }) {
      const old = /** @type {Buffer[] | null} */ (await claim(identity, fingerprint, token, leaseMs, ttlMs));
      if (!old) return undefined;
      const [held, status, headers, body] = old;
      const response = status ? { status: Number(String(status)), headers: JSON.parse(String(headers)), body } : undefined;
      return { fingerprint: String(held), response };
    },
    complete: (identity, token, { status, headers, body }) => complete(identity, token, status, JSON.stringify(headers), body),
    release,
  };
}
