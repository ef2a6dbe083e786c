// A deposit gate over JSON. docs/integrating.md says how to run it.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";

const { RISKLINE_URL = "http://127.0.0.1:8080", RISKLINE_API_KEY = "", PORT = 9000 } = process.env;
const webhook = new Webhook(process.env.RISKLINE_WEBHOOK_SECRET);
const example = (name) => JSON.parse(readFileSync(new URL(`../${name}.json`, import.meta.url)));

// By transaction id. A real gate keeps these in its database.
const held = new Map();

async function call(method, request) {
  const reply = await fetch(`${RISKLINE_URL}/riskline.v1.TransferService/${method}`, {
    method: "POST",
    headers: { "content-type": "application/json", authorization: `Bearer ${RISKLINE_API_KEY}` },
    body: JSON.stringify(request),
  });
  const body = await reply.json();
  if (!reply.ok) throw new Error(`${body.code}: ${body.message}`);
  return body;
}

function release(deposit) {
  console.log(`released ${deposit.hash}`);
  listener.close();
}

const listener = createServer(async (request, response) => {
  let data;
  try {
    // The signature is of the exact bytes, so verify before parsing.
    ({ data } = webhook.verify(await text(request), request.headers));
  } catch {
    return response.writeHead(400).end();
  }
  // An event may come twice. The second time, its deposit is no longer held.
  if (data.outcome === "release" && held.has(data.transactionId)) {
    release(held.get(data.transactionId));
    held.delete(data.transactionId);
  }
  response.writeHead(204, { connection: "close" }).end();
});
await once(listener.listen(PORT, "127.0.0.1"), "listening");

await call("RecordTransfers", example("history"));

// After a 429, a 503 or a timeout, send the same request id again: it is never scored twice.
const deposit = example("deposit");
const { decisions } = await call("ScoreTransfers", { requestId: randomUUID(), transfers: [deposit] });
const [{ route, transactionId, caseId }] = decisions;

if (route === "ROUTE_CLEAR") {
  release(deposit);
} else {
  held.set(transactionId, deposit);
  console.log(`held ${deposit.hash} for case ${caseId}`);
}
