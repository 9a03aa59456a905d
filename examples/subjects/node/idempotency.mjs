// The idempotency layer: claim the key, then run, replay, wait or refuse.

import { randomBytes } from "node:crypto";

import { within } from "./connection.mjs";
import { fingerprintOf, identityOf, parseKey, problem } from "./protocol.mjs";

/**
 * @typedef {import("./protocol.mjs").Request} Request
 * @typedef {import("./protocol.mjs").Response} Response
 * @typedef {import("./protocol.mjs").StreamedResponse} StreamedResponse
 * @typedef {object} Options
 * @property {import("./stores.mjs").Store} store
 * @property {import("./notifiers.mjs").Notifier} [notifier]
 * @property {number} leaseMs
 * @property {number} waitMs
 * @property {number} ttlMs
 */

const FIRST_GAP_MS = 50;
const MAX_GAP_MS = 1000;
const STORE_DEADLINE_MS = 5000;

/** Sleeps until a time or a wake. A wake that comes while it is not asleep is remembered. */
class Waiter {
  #isWoken = false;
  #interrupt = () => {};

  wake() {
    this.#isWoken = true;
    this.#interrupt();
  }

  /** @param {number} time */
  async sleepUntil(time) {
    while (!this.#isWoken && performance.now() < time) {
      await new Promise((resolve) => {
        const timer = setTimeout(resolve, Math.ceil(time - performance.now()));
        this.#interrupt = () => resolve(clearTimeout(timer));
      });
    }
    this.#isWoken = false;
  }
}

/**
 * One store call. It is tried twice, since the first try may find a dead connection.
 * @template T
 * @param {() => Promise<T>} call
 */
function callStore(call) {
  const began = performance.now();
  const retry = (/** @type {unknown} */ error) =>
    performance.now() - began < STORE_DEADLINE_MS / 2 ? call() : Promise.reject(error);
  return within(STORE_DEADLINE_MS, call().catch(retry));
}

export class Idempotency {
  #options;
  /** @type {Map<string, Set<Waiter>>} */
  #waiters = new Map();

  /** @param {Options} options */
  constructor(options) {
    this.#options = options;
    options.notifier?.listen(
      (identity) => this.#waiters.get(identity)?.forEach((waiter) => waiter.wake()),
      () => this.#waiters.forEach((waiters) => waiters.forEach((waiter) => waiter.wake())),
    );
  }

  /**
   * The caller must read a streamed response to its end, even if its client has left.
   * @param {Request} request
   * @param {() => Promise<Response | StreamedResponse>} handler
   * @returns {Promise<Response | StreamedResponse>}
   */
  async handle(request, handler) {
    if (request.keyHeader === undefined) return handler();
    const key = parseKey(request.keyHeader);
    if (key === undefined) return problem(400, "Malformed Idempotency-Key");

    const identity = identityOf(request, key);
    const token = randomBytes(16).toString("hex");
    const instead = await this.#awaitTurn(identity, fingerprintOf(request), token).catch((error) => {
      console.error(`could not claim: ${error}`);
      return problem(503, "The store is unavailable");
    });
    if (instead) return instead;

    // A handler that throws leaves the key to its lease.
    const response = await handler();
    if ("chunks" in response) return { ...response, chunks: this.#storing(identity, token, response) };
    await this.#end(identity, token, response);
    return response;
  }

  /**
   * Passes each chunk on as it comes. The stream ends only once the whole response is stored.
   * @param {string} identity
   * @param {string} token
   * @param {StreamedResponse} response
   */
  async *#storing(identity, token, { status, headers, chunks }) {
    const seen = [];
    for await (const chunk of chunks) {
      seen.push(chunk);
      yield chunk;
    }
    await this.#end(identity, token, { status, headers, body: Buffer.concat(seen) });
  }

  /**
   * @param {string} identity
   * @param {string} fingerprint
   * @param {string} token
   * @returns {Promise<Response | undefined>} what to answer, unless it is this request's turn to run
   */
  async #awaitTurn(identity, fingerprint, token) {
    const { store, leaseMs, ttlMs, waitMs } = this.#options;
    // Registered before the first claim, so that no wake falls between the two.
    const waiter = new Waiter();
    const waiters = (this.#waiters.get(identity) ?? new Set()).add(waiter);
    this.#waiters.set(identity, waiters);
    try {
      const deadline = performance.now() + waitMs;
      for (let nextPoll = 0, gap = FIRST_GAP_MS; ; ) {
        const tried = performance.now();
        const record = await callStore(() => store.claim(identity, { fingerprint, token, leaseMs, ttlMs }));
        if (!record) return undefined;
        if (record.fingerprint !== fingerprint) return problem(422, "The key was used for another request");
        if (record.response) {
          return { ...record.response, headers: [...record.response.headers, ["idempotent-replayed", "true"]] };
        }
        if (tried >= deadline) return problem(409, "The request is still running");
        // A try that a wake caused leaves the schedule as it is.
        if (tried >= nextPoll) [nextPoll, gap] = [tried + gap, Math.min(gap * 2, MAX_GAP_MS)];
        await waiter.sleepUntil(Math.min(nextPoll, deadline));
      }
    } finally {
      waiters.delete(waiter);
      if (waiters.size === 0) this.#waiters.delete(identity);
    }
  }

  /**
   * Stores or frees, and then announces without waiting. The caller gets its response regardless.
   * @param {string} identity
   * @param {string} token
   * @param {Response} response
   */
  async #end(identity, token, response) {
    const { store, notifier } = this.#options;
    const end = () => (response.status === 429 ? store.release(identity, token) : store.complete(identity, token, response));
    await callStore(end).catch((error) => console.error(`could not end a run: ${error}`));
    notifier?.announce(identity).catch((error) => console.error(`could not announce: ${error}`));
  }
}
