// Connections to the databases.

import { createRequire } from "node:module";

/** @typedef {{ postgres: string, valkey: string }} Urls */

/** Each client is loaded only if it is used, and not with `import`, which takes a third longer. */
export const load = createRequire(import.meta.url);

/**
 * @template T
 * @param {number} ms
 * @param {Promise<T>} work
 * @returns {Promise<T>}
 */
export function within(ms, work) {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`no answer within ${ms} ms`)), ms);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/**
 * Makes Valkey clients that connect once and never again: the caller decides what follows a failure.
 * @param {string} url
 */
export function valkeyClients(url) {
  const { Redis } = /** @type {typeof import("ioredis")} */ (load("ioredis"));
  const options = { retryStrategy: () => null, enableReadyCheck: false, disconnectTimeout: 0 };
  return () => new Redis(url, options).on("error", () => {});
}

/**
 * A shared Valkey connection, which is replaced after any failure or missed deadline.
 * @param {string} url
 * @param {number} deadlineMs
 */
export function valkeyConnection(url, deadlineMs) {
  const connect = valkeyClients(url);
  /** @type {import("ioredis").Redis | undefined} */
  let current;
  /** @type {<T>(work: (client: import("ioredis").Redis) => Promise<T>) => Promise<T>} */
  return async (work) => {
    if (!current || current.status === "end") current = connect();
    const client = current;
    try {
      return await within(deadlineMs, work(client));
    } catch (error) {
      if (current === client) current = undefined;
      // Other calls on it may yet be answered.
      setTimeout(() => client.disconnect(), deadlineMs);
      throw error;
    }
  };
}

/**
 * A Postgres pool. It drops a connection whose query failed or missed its deadline.
 * @param {string} url
 * @param {number} size
 * @param {number} deadlineMs
 */
export function postgresPool(url, size, deadlineMs) {
  const pg = /** @type {typeof import("pg")} */ (load("pg"));
  const deadlines = { connectionTimeoutMillis: deadlineMs, query_timeout: deadlineMs };
  const pool = new pg.Pool({ connectionString: url, max: size, ...deadlines });
  return pool.on("error", (error) => console.error(`an idle connection failed: ${error}`));
}

/** @param {string} name a table or a channel */
export function quoted(name) {
  return `"${name.replaceAll('"', '""')}"`;
}
