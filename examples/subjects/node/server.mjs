// A subject for idemlab: an idempotency layer around a handler that the harness plays.
// To test your own library, change the lines marked YOUR LIBRARY.

import http from "node:http";
import { buffer } from "node:stream/consumers";

import { Idempotency } from "./idempotency.mjs";
import { openNotifier } from "./notifiers.mjs";
import { openStore } from "./stores.mjs";

/** @typedef {import("./protocol.mjs").Response | import("./protocol.mjs").StreamedResponse} Response */

const HOP_BY_HOP = new Set(["connection", "keep-alive", "transfer-encoding", "content-length"]);
const agent = new http.Agent({ keepAlive: true });

/** @param {string} name */
const setting = (name) => process.env[name] ?? "";
const urls = { postgres: setting("DATABASE_URL"), valkey: setting("VALKEY_URL") };

// YOUR LIBRARY: set it up from the harness's variables.
const layer = new Idempotency({
  store: openStore(setting("IK_STORE"), urls, { table: setting("IK_TABLE"), prefix: setting("IK_PREFIX") }),
  notifier: openNotifier(setting("IK_NOTIFIER"), urls, setting("IK_CHANNEL")),
  leaseMs: Number(setting("IK_LEASE_MS")),
  waitMs: Number(setting("IK_WAIT_MS")),
  ttlMs: Number(setting("IK_TTL_MS")),
});

/**
 * The application: it asks the harness what to answer, with no timeout and no retry.
 * An answer that comes in chunks is passed on as it streams.
 * @param {string | undefined} requestId
 * @returns {Promise<Response>}
 */
async function handler(requestId) {
  if (requestId === undefined) {
    return { status: 201, headers: [["content-type", "application/json"]], body: Buffer.from("{}") };
  }
  /** @type {http.IncomingMessage} */
  const reply = await new Promise((resolve, reject) => {
    const options = { method: "POST", headers: { "x-request-id": requestId }, agent };
    http.request(setting("IK_HANDLER_URL"), options, resolve).on("error", reject).end();
  });
  const body = reply.headers["transfer-encoding"] ? { chunks: reply } : { body: await buffer(reply) };
  if (reply.statusCode === 599) throw new Error("the harness said to throw");
  const headers = Object.entries(reply.headersDistinct)
    .filter(([name]) => !HOP_BY_HOP.has(name))
    .flatMap(([name, values = []]) => values.map((value) => /** @type {[string, string]} */ ([name, value])));
  return { status: reply.statusCode ?? 500, headers, ...body };
}

/**
 * @param {http.IncomingMessage} request
 * @returns {Promise<Response>}
 */
async function answer(request) {
  /** @param {string} name */
  const header = (name) => request.headersDistinct[name]?.join(", ");
  // YOUR LIBRARY: put the request through it.
  return layer.handle(
    {
      scope: header("x-scope") ?? "anonymous",
      operation: "conformance",
      keyHeader: header("idempotency-key"),
      method: request.method ?? "POST",
      target: request.url ?? "/",
      body: await buffer(request),
    },
    () => handler(header("x-request-id")),
  );
}

const server = http.createServer(async (request, response) => {
  try {
    const given = await answer(request);
    response.statusCode = given.status;
    for (const [name, value] of given.headers) response.appendHeader(name, value);
    if ("body" in given) return void response.end(given.body);
    // Not a pipeline, which would stop reading when the client leaves.
    for await (const chunk of given.chunks) response.write(chunk);
    response.end();
  } catch (error) {
    console.error(`a request failed: ${error}`);
    if (response.headersSent) response.destroy();
    else response.writeHead(500).end();
  }
});
server.listen(0, "127.0.0.1", () => {
  console.log(`listening ${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`);
});
