// usage: node perfetto.js FOLDER TRACE QUERY...
// Runs the trace processor of Perfetto's web interface, which is in FOLDER, as its worker would be run.
// Each query gives one text, which is printed on a line.
const fs = require("fs");
const vm = require("vm");
const [folder, trace, ...queries] = process.argv.slice(2);
const [APPEND, FINALIZE, QUERY] = [1, 2, 3];

const varint = (n) => (n < 128 ? [n] : [(n & 127) | 128, ...varint(n >> 7)]);
const field = (number, bytes) =>
  Buffer.concat([Buffer.from([...varint((number << 3) | 2), ...varint(bytes.length)]), Buffer.from(bytes)]);

function ask(port, method, argument = Buffer.alloc(0)) {
  const replies = [];
  port.postMessage = (bytes) => replies.push(Buffer.from(bytes));
  port.onmessage({ data: field(1, Buffer.concat([Buffer.from([2 << 3, method]), argument])) });
  return Buffer.concat(replies).toString();
}

function converse() {
  const port = {};
  self.onmessage({ data: port });
  ask(port, APPEND, field(101, fs.readFileSync(trace)));
  ask(port, FINALIZE);
  for (const query of queries) {
    const reply = ask(port, QUERY, field(103, field(1, Buffer.from(`SELECT char(2) || (${query}) || char(3, 0x7e) AS a`))));
    const answer = reply.match(/.*\x02([^\x02]*)\x03~/s);
    if (!answer) throw new Error(reply);
    console.log(answer[1]);
  }
}

Object.assign(globalThis, { self: globalThis, location: { href: "" }, importScripts() {} });
globalThis.XMLHttpRequest = class {
  open(_, name) {
    this.response = fs.readFileSync(`${folder}/${name}`);
  }
  send() {}
};
vm.runInThisContext(fs.readFileSync(`${folder}/engine_bundle.js`, "utf8"));
setImmediate(converse); // by then it has started
