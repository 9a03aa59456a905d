// The notifiers. Each listens on a connection of its own, which it replaces when a heartbeat fails.

import { setTimeout as sleep } from "node:timers/promises";

import { load, postgresPool, quoted, valkeyClients, valkeyConnection, within } from "./connection.mjs";

/**
 * @typedef {object} Notifier
 * @property {(identity: string) => Promise<unknown>} announce
 * @property {(wake: (identity: string) => void, wakeAll: () => void) => void} listen
 *
 * @typedef {object} Listener
 * @property {() => Promise<unknown>} subscribe
 * @property {() => Promise<unknown>} ping
 * @property {() => void} close
 */

const DEADLINE_MS = 2000;
const HEARTBEAT_MS = 1000;
const BACK_OFF_MS = 500;

/**
 * @param {string} kind
 * @param {import("./connection.mjs").Urls} urls
 * @param {string} channel
 * @returns {Notifier | undefined}
 */
export function openNotifier(kind, urls, channel) {
  if (kind === "postgres") return postgresNotifier(urls.postgres, channel);
  if (kind === "valkey") return valkeyNotifier(urls.valkey, channel);
  return undefined;
}

/**
 * @param {() => Listener} open
 * @param {() => void} wakeAll
 */
async function keepListening(open, wakeAll) {
  for (;;) {
    const listener = open();
    try {
      await within(DEADLINE_MS, listener.subscribe());
      // Whatever was announced while nobody listened is lost.
      wakeAll();
      for (;;) {
        await sleep(HEARTBEAT_MS);
        await within(DEADLINE_MS, listener.ping());
      }
    } catch (error) {
      console.error(`the listener failed: ${error}`);
    }
    listener.close();
    await sleep(BACK_OFF_MS);
  }
}

/**
 * @param {string} url
 * @param {string} channel
 * @returns {Notifier}
 */
function postgresNotifier(url, channel) {
  const pg = /** @type {typeof import("pg")} */ (load("pg"));
  const publisher = postgresPool(url, 1, DEADLINE_MS);
  return {
    announce: (identity) => publisher.query("SELECT pg_notify($1, $2)", [channel, identity]),
    listen(wake, wakeAll) {
      keepListening(() => {
        const client = new pg.Client(url).on("error", () => {});
        client.on("notification", ({ payload }) => wake(payload ?? ""));
        return {
          subscribe: () => client.connect().then(() => client.query(`LISTEN ${quoted(channel)}`)),
          ping: () => client.query("SELECT 1"),
          close: () => void client.end(),
        };
      }, wakeAll);
    },
  };
}

/**
 * @param {string} url
 * @param {string} channel
 * @returns {Notifier}
 */
function valkeyNotifier(url, channel) {
  const [connect, withPublisher] = [valkeyClients(url), valkeyConnection(url, DEADLINE_MS)];
  return {
    announce: (identity) => withPublisher((client) => client.publish(channel, identity)),
    listen(wake, wakeAll) {
      keepListening(() => {
        const client = connect().on("message", (_, payload) => wake(payload));
        return { subscribe: () => client.subscribe(channel), ping: () => client.ping(), close: () => client.disconnect() };
      }, wakeAll);
    },
  };
}
