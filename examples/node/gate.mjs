// A deposit gate over JSON: node gate.mjs HASH ADDRESS. docs/integrating.md says how to run it.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { Webhook } from "standardwebhooks";

const { RISKLINE_URL = "http://127.0.0.1:8080", RISKLINE_API_KEY = "", PORT = 9000 } = process.env;
const webhook = new Webhook(process.env.RISKLINE_WEBHOOK_SECRET);
const [hash, ours] = process.argv.slice(2);

// By transaction id. A real gate keeps these in its database, and goes on listening: a
// reorganisation or a later listing can take back a release.
const deposits = new Map();

async function call(method, request, attempt = 0) {
  const reply = await fetch(`${RISKLINE_URL}/riskline.v1.${method}`, {
    method: "POST",
    headers: { "content-type": "application/json", authorization: `Bearer ${RISKLINE_API_KEY}` },
    body: JSON.stringify(request),
  });
  const body = await reply.json();
  if (reply.ok) return body;
  if (![429, 503, 504].includes(reply.status) || attempt === 8) throw new Error(body.message);
  // With the same request id, nothing is decided twice.
  await sleep(250 * 2 ** attempt);
  return call(method, request, attempt + 1);
}

// Webhooks may come twice, or before the reply, so each is only a cue to ask.
async function update(deposit) {
  const { outcome, withdrawn } = await call("ScoringService/GetDecision", { id: deposit.id });
  const state = withdrawn ? "withdrawn" : outcome.replace("OUTCOME_", "").toLowerCase();
  if (state !== deposit.state) console.log(`${state} ${hash}`);
  deposit.state = state;
  if ([...deposits.values()].every((own) => own.state && own.state !== "pending")) listener.close();
}

const listener = createServer(async (request, response) => {
  let data;
  try {
    // The signature is of the exact bytes, so verify before parsing.
    ({ data } = webhook.verify(await text(request), request.headers));
  } catch {
    return response.writeHead(400).end();
  }
  if (deposits.has(data.transactionId)) await update(deposits.get(data.transactionId));
  response.writeHead(204, { connection: "close" }).end();
});
await once(listener.listen(PORT, "127.0.0.1"), "listening");

try {
  const asked = { hash, requestId: randomUUID() };
  for (const { id, transactionId, screening } of (await call("TransferService/CheckTransaction", asked)).decisions) {
    // A transaction may pay others too, and anyone can send a token of no value.
    const isOurs = screening.transfer.recipient.toLowerCase() === ours.toLowerCase();
    if (isOurs && screening.value.symbol) deposits.set(transactionId, { id });
  }
  if (!deposits.size) throw new Error("it pays us nothing of value");
} catch (error) {
  console.log(`refused ${hash}: ${error.message}`);
  process.exit(1);
}
for (const deposit of deposits.values()) await update(deposit);
