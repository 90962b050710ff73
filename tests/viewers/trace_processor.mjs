// Loads a trace into Perfetto's trace processor, and prints the rows of each query as JSON.
//
// Usage: node trace_processor.mjs ENGINE_FOLDER TRACE QUERY...
//
// The engine is the web worker of Perfetto's UI. It speaks TraceProcessorRpc messages.

import { readFileSync } from "node:fs";
import { runInThisContext } from "node:vm";

const [folder, trace, ...queries] = process.argv.slice(2);
const Method = { append: 1, finalize: 2, query: 3 };
const Cell = { null: 1, integer: 2, text: 4 };

const varint = (number) => (number < 128 ? [number] : [(number & 127) | 128, ...varint(number >>> 7)]);
const field = (tag, bytes) => Buffer.concat([Buffer.from([...varint(tag * 8 + 2), ...varint(bytes.length)]), bytes]);

function* varints(bytes, cursor = { at: 0 }) {
  while (cursor.at < bytes.length) {
    let value = 0n;
    for (let shift = 0n, byte = 128; byte & 128; shift += 7n) {
      byte = bytes[cursor.at++];
      value |= BigInt(byte & 127) << shift;
    }
    yield Number(BigInt.asIntN(64, value));
  }
}

// The contents of each length-delimited field with this tag.
function fields(bytes, tag) {
  const [cursor, found] = [{ at: 0 }, []];
  const numbers = varints(bytes, cursor);
  for (const key of numbers) {
    const { value } = numbers.next();
    if (key % 8 !== 2) continue;
    if (key >> 3 === tag) found.push(bytes.subarray(cursor.at, cursor.at + value));
    cursor.at += value;
  }
  return found;
}

async function startEngine(port) {
  globalThis.self = { location: { href: "" } };
  globalThis.fetch = undefined;
  globalThis.importScripts = () => {};
  globalThis.XMLHttpRequest = class {
    open() {}
    send() {
      this.response = readFileSync(`${folder}/trace_processor.wasm`);
    }
  };
  runInThisContext(readFileSync(`${folder}/engine_bundle.js`, "utf8"));
  // Compiling the engine is all that keeps node busy.
  await new Promise((ready) => process.once("beforeExit", ready));
  self.onmessage({ data: port });
}

const replies = [];
const port = { postMessage: (bytes) => replies.push(bytes) };
await startEngine(port);

function call(method, ...args) {
  port.onmessage({ data: field(1, Buffer.concat([Buffer.from([2 * 8, method]), ...args])) });
  return fields(Buffer.concat(replies.splice(0)), 1);
}

// The results in field `tag` of the replies. Each kind of result has its error in field 2.
function results(messages, tag) {
  const found = messages.flatMap((message) => fields(message, tag));
  const [error] = found.flatMap((result) => fields(result, 2));
  if (error?.length) throw new Error(error.toString());
  return found;
}

function query(sql) {
  const found = results(call(Method.query, field(103, field(1, Buffer.from(sql)))), 203);
  const cells = found.flatMap((result) => fields(result, 3)).flatMap((batch) => {
    const [kinds, integers, texts] = [1, 2, 5].map((tag) => Buffer.concat(fields(batch, tag)));
    const values = { [Cell.integer]: varints(integers), [Cell.text]: texts.toString().split("\0").values() };
    return [...varints(kinds)].map((kind) => (kind === Cell.null ? null : values[kind].next().value));
  });
  const width = fields(found[0], 1).length;
  return Array.from({ length: cells.length / width }, (_, row) => cells.slice(row * width, (row + 1) * width));
}

results(call(Method.append, field(101, readFileSync(trace))), 201);
call(Method.finalize);
console.log(JSON.stringify(queries.map(query)));
