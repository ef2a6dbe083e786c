// Calls the service with Connect's own client, and prints what it saw.
import { readFileSync } from "node:fs";
import { createFileRegistry, fromBinary } from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { Code, createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";

const [baseUrl, key, descriptors, format, features] = process.argv.slice(2);
const registry = createFileRegistry(fromBinary(FileDescriptorSetSchema, readFileSync(descriptors)));
const client = createClient(
  registry.getService("riskline.v1.ScoringService"),
  createConnectTransport({ baseUrl, httpVersion: "1.1", useBinaryFormat: format === "binary" }),
);
const options = { headers: { authorization: `Bearer ${key}` }, timeoutMs: 60_000 };
const refusal = (call) => call.catch((error) => [Code[error.code], error.rawMessage]);

const transactions = [{ id: format, features: JSON.parse(features) }];
const { decisions } = await client.score({ transactions }, options);
console.log(
  JSON.stringify({
    id: decisions[0].id,
    route: decisions[0].route,
    probability: decisions[0].illicitProbability,
    absent: await refusal(client.getDecision({ id: "absent" }, options)),
    keyless: await refusal(client.score({ transactions })),
  }),
);
