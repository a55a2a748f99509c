// A Queuety worker for Node 18 or later, with no dependencies. It follows docs/protocol.md.
//
//   QUEUETY_SOCKET=/path/to/queuety.sock node worker.mjs
//
// Dispatch `count` to the queue `default` with a payload such as {"to": 100}.
import { randomUUID } from "node:crypto";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

async function count(job, beat, signal) {
  const to = job.payload?.to;
  if (!Number.isInteger(to)) throw new TypeError("`to` must be an integer");
  const from = job.progress?.processed ?? 0;
  console.log(`job ${job.id}: counting from ${from}`);
  for (let n = from + 1; n <= to; n++) {
    await sleep(20, null, { signal }); // The work. It also keeps the beats over 10 ms apart.
    beat({ processed: n });
  }
  return { from, to };
}

const handlers = { count };
const path = process.env.QUEUETY_SOCKET;
const name = `node-${randomUUID()}`; // One name for the whole run, across reconnections.
const held = new Map(); // By lease: each job, until we have ended it and seen `ended`.
let socket = null; // Null while the sidecar is away: `greet` repeats whatever matters.
let slots = 1;

function send(frame) {
  if (socket?.writable) socket.write(JSON.stringify(frame) + "\n");
}

async function run(job) {
  const { id, lease } = job;
  const attempt = { id, abort: new AbortController(), beat: null, outcome: null, ended: false };
  const { signal } = attempt.abort;
  const beat = (progress) => {
    attempt.beat = { op: "beat", lease, progress };
    attempt.beatAt = performance.now();
    send(attempt.beat);
  };
  held.set(lease, attempt);
  try {
    const result = await handlers[job.handler](job, beat, signal);
    attempt.outcome = { op: "complete", lease, result };
  } catch (error) {
    attempt.outcome = signal.aborted
      ? { op: "fail", lease, cause: "handoff", message: `interrupted: ${signal.reason}` }
      : { op: "fail", lease, message: String(error) };
  }
  console.log(`job ${id}: ${attempt.outcome.message ?? "done"}`);
  send(attempt.outcome);
  settle();
}

// Forgets the jobs that are over on both sides, and leaves after the last one if asked to stop.
function settle() {
  for (const [lease, { outcome, ended }] of held) if (outcome && ended) held.delete(lease);
  if (slots > 0 || held.size > 0) return;
  if (!socket) process.exit(0);
  if (socket.writable) socket.end('{"op":"bye"}\n', () => process.exit(0));
}

function receive(frame) {
  const attempt = held.get(frame.lease);
  if (frame.op === "job") run(frame);
  else if (frame.op === "ping") send({ op: "pong" });
  else if (frame.op === "interrupt") attempt?.abort.abort(frame.reason);
  else if (frame.op === "ended" && attempt) {
    attempt.ended = true;
    attempt.abort.abort("ended"); // If the handler still runs, its work no longer counts.
    settle();
  } else if (frame.op === "error") {
    throw new Error(`${frame.code}: ${frame.message}`); // We make no requests, so this is fatal.
  }
}

function greet() {
  const attempts = [...held.values()];
  const holding = Object.fromEntries([...held].map(([lease, { id }]) => [lease, id]));
  const settings = Object.fromEntries(Object.keys(handlers).map((handler) => [handler, {}]));
  send({ op: "hello", version: 1, name, queues: ["default"], handlers: settings, holding });
  for (const { beat, beatAt } of attempts) {
    if (beat) send({ ...beat, age: (performance.now() - beatAt) / 1000 });
  }
  for (const { outcome } of attempts) if (outcome) send(outcome);
  send({ op: "slots", count: slots });
}

function open() {
  let partial = "";
  const next = connect({ path }).setEncoding("utf8");
  next.on("connect", () => {
    console.log(`connected, holding ${held.size}`);
    socket = next;
    greet();
  });
  next.on("data", (text) => {
    const lines = (partial + text).split("\n");
    partial = lines.pop();
    for (const line of lines) receive(JSON.parse(line));
  });
  next.on("error", () => {}); // `close` follows.
  next.on("close", () => {
    socket = null;
    setTimeout(open, 100);
  });
}

process.on("SIGTERM", () => {
  console.log(`stopping, holding ${held.size}`);
  slots = 0;
  send({ op: "slots", count: slots });
  settle();
});

if (!path) throw new Error("Set QUEUETY_SOCKET to the sidecar's socket.");
open();
