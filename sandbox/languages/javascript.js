// Run twice, as `tests` and as `answer`. The tests reach the answer only through a pipe:
// plain data crosses as copies, and anything else as a proxy.
(() => {
  "use strict";
  const fs = require("fs"), v8 = require("v8"), vm = require("vm"), util = require("util");
  const { types } = util;
  const guarded = process.argv[1] === "tests";
  const exit = process.reallyExit.bind(process);
  const { setTimeout: later, setImmediate: soon } = require("timers");
  const ANSWER = "solution.js", TEST = "test.js";

  function fail(why) {
    fs.writeSync(2, why);
    exit(1);
  }
  const broken = () => fail(guarded ? "the answer's process stopped before the test was over" : "");

  // ---- Messages

  function send(message) {
    const body = v8.serialize(message), header = Buffer.alloc(4);
    header.writeUInt32BE(body.length);
    try { fs.writeFileSync(4, Buffer.concat([header, body])); } catch { broken(); }
  }

  function read(size) {
    const data = Buffer.alloc(size);
    for (let at = 0; at < size; ) at += fs.readSync(3, data, at, size - at) || broken();
    return data;
  }

  function receive() {
    try { return v8.deserialize(read(read(4).readUInt32BE())); } catch { return broken(); }
  }

  // ---- Values. A call and its reply share `seen`, so changed arguments are copied back.

  const lent = [], lentHandles = new Map(), borrowed = new Map(), borrowedHandles = new Map();
  const ERRORS = { Error, TypeError, RangeError, SyntaxError, ReferenceError };
  const SHARED = [Object, Array, Map, Set, Number, String, Boolean, ...Object.values(ERRORS)]
    .flatMap((kind) => [kind, kind.prototype])
    .concat(Symbol.iterator, Symbol.toPrimitive, Symbol.toStringTag, Symbol.hasInstance);
  const isObject = (value) => value === Object(value);
  const define = (target, key, value) =>
    Object.defineProperty(target, key, { value, writable: true, enumerable: true, configurable: true });
  const pairs = (parts) => parts.flatMap((key, at) => (at % 2 ? [] : [[key, parts[at + 1]]]));
  const flat = (entries) => [...entries].flatMap(([key, value]) => [key, value]);

  const CONTAINERS = {
    array: [() => [], (a) => Array.from(a), (a, parts) => { a.length = 0; parts.forEach((p) => a.push(p)); }],
    set: [() => new Set(), (s) => [...s], (s, parts) => { s.clear(); parts.forEach((p) => s.add(p)); }],
    map: [() => new Map(), flat, (m, parts) => { m.clear(); pairs(parts).forEach(([k, v]) => m.set(k, v)); }],
    object: [() => ({}), (o) => flat(Object.entries(o)), (o, parts) => {
      Object.keys(o).forEach((key) => delete o[key]);
      pairs(parts).forEach(([key, value]) => define(o, key, value));
    }],
  };

  function containerKind(value) {
    const parent = Object.getPrototypeOf(value);
    if (Array.isArray(value)) return parent === Array.prototype && "array";
    if (parent === Set.prototype) return "set";
    if (parent === Map.prototype) return "map";
    const live = (each) => each.get || typeof each.value === "function";
    const plain = parent === Object.prototype || parent === null;
    return plain && !Object.values(Object.getOwnPropertyDescriptors(value)).some(live) && "object";
  }

  function pack(root, seen, byReference) {
    const numbers = new Map(seen.map((value, number) => [value, number])), nodes = new Map();
    const describe = (value, whole) => {
      if (borrowedHandles.has(value)) return ["yours", borrowedHandles.get(value)];
      if (SHARED.includes(value)) return ["shared", SHARED.indexOf(value)];
      if (typeof value === "symbol") return ["symbol", value.description];
      if (types.isDate(value) || types.isRegExp(value) || ArrayBuffer.isView(value)) return ["as is", value];
      if (types.isNativeError(value)) {
        const base = Object.keys(ERRORS).findLast((name) => value instanceof ERRORS[name]) ?? "Error";
        const parent = Object.getPrototypeOf(value), ownClass = SHARED.includes(parent) ? null : lend(parent);
        const facts = Object.entries(value).filter(([, each]) => !isObject(each) && typeof each !== "symbol");
        return ["error", base, String(value.name), String(value.message), placeOf(value, ANSWER), ownClass, facts];
      }
      if (types.isPromise(value)) return ["promise", lend((...handlers) => void value.then(...handlers))];
      const kind = !whole && containerKind(value);
      if (kind) return [kind, CONTAINERS[kind][1](value).map((part) => encode(part))];
      return ["lent", lend(value), typeof value === "function" ? "function" : Array.isArray(value)];
    };
    const encode = (value, whole) => {
      if (!isObject(value) && typeof value !== "symbol") return value;
      if (!numbers.has(value)) {
        const number = seen.push(value) - 1;
        numbers.set(value, number);
        nodes.set(number, describe(value, whole));
      }
      return [numbers.get(value)];
    };
    seen.slice().forEach((value, number) => {
      if (isObject(value) && !borrowedHandles.has(value) && !lentHandles.has(value)) nodes.set(number, describe(value));
    });
    const asProxy = byReference && (Array.isArray(root) || (isObject(root) && containerKind(root) === "object"));
    return [encode(root, asProxy), nodes];
  }

  function lend(value) {
    if (!lentHandles.has(value)) lentHandles.set(value, lent.push(value) - 1);
    return lentHandles.get(value);
  }

  function unpack([root, nodes], seen) {
    const fill = (number) => {
      const [kind, parts] = nodes.get(number);
      CONTAINERS[kind][2](seen[number], parts.map(decode));
    };
    const decode = (part) => {
      if (!isObject(part)) return part;
      const number = Number(part[0]);
      if (number in seen) return seen[number];
      const [kind, ...rest] = nodes.get(number);
      const isContainer = Object.hasOwn(CONTAINERS, kind);
      seen[number] = isContainer ? CONTAINERS[kind][0]() : build(kind, ...rest);
      if (isContainer) fill(number);
      return seen[number];
    };
    seen.slice().forEach((value, number) => {
      const ours = isObject(value) && !borrowedHandles.has(value);
      const copied = ours && !SHARED.includes(value) && !Object.isFrozen(value);
      const [kind, changed] = nodes.get(number) ?? [];
      if (copied && containerKind(value) === kind) fill(number);
      else if (copied && types.isTypedArray(value) && types.isTypedArray(changed)) value.set(changed);
    });
    return decode(root);
  }

  function build(kind, first, ...rest) {
    if (kind === "yours") return lent[Number(first)];
    if (kind === "shared") return SHARED[Number(first)];
    if (kind === "symbol") return Symbol(first);
    if (kind === "as is") return first;
    if (kind === "lent") return borrow(first, rest[0]);
    if (kind === "promise") return follow(borrow(first, "function"));
    const [name, message, place, ownClass, facts] = rest;
    const error = new (Object.hasOwn(ERRORS, first) ? ERRORS[first] : Error)(message);
    for (const [key, value] of facts) define(error, key, value);
    // So that `instanceof` knows the answer's own error classes.
    if (ownClass !== null) Object.setPrototypeOf(error, borrow(ownClass, false));
    return Object.defineProperties(error, {
      name: { value: name },
      answerLine: { value: place },
      toString: { value: Error.prototype.toString },
    });
  }

  // A promise of our own that settles as the other side's does.
  const follow = (subscribe) => Promise.resolve({ then: watched(subscribe) });

  // Notes whether the answer ever calls back, since a test that waits for ever asserts nothing.
  function watched(then) {
    if (!guarded || typeof then !== "function") return then;
    return function (fulfilled, rejected) {
      const waiter = {};
      const noting = (next, otherwise) => (value) => (unsettled.delete(waiter), (next ?? otherwise)(value));
      unsettled.add(waiter);
      return then.call(this, noting(fulfilled, (value) => value), noting(rejected, (error) => { throw error; }));
    };
  }
  const unsettled = new Set();

  function borrow(handle, shape) {
    if (borrowed.has(handle)) return borrowed.get(handle);
    // A bound function has no `prototype` of its own to contradict the real one's.
    const blank = shape === "function" ? function () {}.bind() : shape ? [] : {};
    const forward = (operation) => (_, ...args) => ask(operation, proxy, ...args);
    const proxy = new Proxy(blank, {
      get(_, key) {
        if (shape === "function" && key in CALLING) return Function.prototype[key];
        return key === "then" ? watched(ask("get", proxy, key)) : ask("get", proxy, key);
      },
      set: (_, key, value) => ask("set", proxy, key, value),
      ownKeys: () => [...new Set([...ask("ownKeys", proxy), ...(shape === true ? ["length"] : [])])],
      getOwnPropertyDescriptor(_, key) {
        if (!ask("hasOwn", proxy, key)) return undefined;
        const value = proxy[key];
        if (shape !== true || key !== "length") return { value, writable: true, enumerable: true, configurable: true };
        blank.length = value;
        return Reflect.getOwnPropertyDescriptor(blank, key);
      },
      construct: (_, args) => ask("construct", proxy, args),
      ...Object.fromEntries(["apply", "has", "deleteProperty", "getPrototypeOf"].map((each) => [each, forward(each)])),
    });
    borrowed.set(handle, proxy);
    borrowedHandles.set(proxy, handle);
    return proxy;
  }
  const CALLING = { __proto__: null, call: 1, apply: 1, bind: 1, [Symbol.hasInstance]: 1 };

  // ---- Calls

  const CLIMBING = /^(__.*|constructor|prototype|caller|callee|arguments)$/;
  const operations = {
    __proto__: null,
    ...Object.fromEntries(["get", "set", "has", "apply", "construct", "deleteProperty"].map((each) => [each, Reflect[each]])),
    ownKeys: Object.keys,
    hasOwn: (target, key) => Object.prototype.propertyIsEnumerable.call(target, key) || (key === "length" && Array.isArray(target)),
    getPrototypeOf: (target) => (guarded ? Object.prototype : Object.getPrototypeOf(target)),
  };

  function ask(operation, ...args) {
    const seen = [];
    if (guarded && operation !== "tick") planTick();
    send(["ask", operation, pack(args, seen)]);
    for (;;) {
      const [kind, first, packed] = receive();
      if (kind === "ask") {
        answer(first, packed);
        continue;
      }
      let value;
      try { value = unpack(packed, seen); } catch { broken(); }
      if (first) throw value;
      return value;
    }
  }

  // The answer's timers and promises run only while the tests wait for a "tick".
  let ticking;
  function planTick() {
    ticking ??= later(() => {
      const calls = answered;
      ticking = undefined;
      const busy = ask("tick");
      if (busy || calls !== answered) planTick();
      if (!lent.length) ticking?.unref(); // it has nothing to call back
    }, 1);
  }
  let answered = 0, onAssertionError = () => {};

  function answer(operation, packed) {
    const seen = [];
    const reply = (threw, value) => send(["reply", threw, pack(value, seen, operation === "get")]);
    answered += 1;
    let value;
    try {
      const [target, key, ...rest] = unpack(packed, seen);
      // The answer may use what a test handed it, but not climb from there to the test.
      const byKey = operation !== "apply" && operation !== "construct";
      const climbs = byKey && (isObject(key) || (typeof key === "string" && CLIMBING.test(key)));
      if (guarded && !lentHandles.has(target)) throw new TypeError("not an object that the test passed");
      value = guarded && climbs ? undefined : operations[operation](target, key, ...rest);
    } catch (error) {
      if (error?.code === "ERR_ASSERTION") onAssertionError(error); // the answer could swallow it
      return reply(true, error);
    }
    return reply(false, value);
  }

  function placeOf(error, file) {
    return Number(new RegExp(`${file}:(\\d+)`).exec(error?.stack)?.[1]) || 0;
  }

  // ---- The answer's side

  async function serve() {
    let lookUp;
    operations.load = () => {
      vm.runInThisContext(fs.readFileSync("prelude.js", "utf8"));
      const source = `${fs.readFileSync(ANSWER, "utf8")}\n;return (name$) => eval(name$)`;
      const own = { exports: {} };
      const body = vm.compileFunction(source, [], { filename: ANSWER });
      Object.assign(globalThis, { module: own, exports: own.exports });
      const local = body();
      lookUp = (name) => { try { return local(name); } catch { return own.exports[name]; } };
    };
    operations.lookUp = (name) => lookUp(name);
    const uncaught = [];
    process.on("uncaughtException", (error) => uncaught.push(error));
    operations.tick = () => {
      if (uncaught.length) throw uncaught[0];
      return process.getActiveResourcesInfo().some((each) => /Timeout|Immediate|Req/.test(each));
    };
    for (;;) {
      const [, operation, packed] = receive();
      if (operation === "tick") await new Promise(soon);
      answer(operation, packed);
    }
  }

  // ---- The tests' side

  function explain(error, test, code) {
    const show = (value) => util.inspect(value, { depth: 4, breakLength: Infinity, compact: true }).slice(0, 300);
    const lineOf = (source, line) => source.split("\n")[line - 1]?.trim().slice(0, 300);
    const line = placeOf(error, TEST);
    const where = line && test.trim().includes("\n") ? `at \`${lineOf(test, line)}\`: ` : "";
    if (error?.code === "ERR_ASSERTION") {
      const compares = /^((deep)?(strict)?equal|==)$/i.test(error.operator);
      return where + (compares ? `expected ${show(error.expected)}, got ${show(error.actual)}` : `the assertion failed: ${error.message}`);
    }
    const at = error?.answerLine ? ` (line ${error.answerLine}: ${lineOf(code, error.answerLine)})` : "";
    return where + (error instanceof Error ? `${error.name}: ${error.message}${at}` : `threw ${show(error)}`);
  }

  const NAMESAKES = ["Event", "EventTarget", "File", "Headers", "Request", "Response"]; // Node has them too

  function runTest() {
    const { test, seal, entry, prelude } = JSON.parse(fs.readFileSync(0, "utf8"));
    const code = fs.readFileSync(ANSWER, "utf8");
    fs.ftruncateSync(0); // or the answer could read it through /proc
    let asserted = 0;
    const counting = (check) => new Proxy(check, {
      apply: (...call) => ((asserted += 1), Reflect.apply(...call)),
      get: (_, key) => (typeof check[key] === "function" && /^[a-z]/.test(String(key)) ? counting(check[key]) : check[key]),
    });
    const load = require, assert = counting(load("assert"));
    globalThis.require = Object.assign((name) => (/^(node:)?assert\b/.test(name) ? counting(load(name)) : load(name)), load);
    const written = test.match(/^(?!\s*\/\/).*\bassert(?!\.fail|\(false|\.strict;)[.(]/gm)?.length ?? 0;
    onAssertionError = (error) => fail(explain(error, test, code));
    process.on("uncaughtException", onAssertionError);
    process.on("exit", (status) => {
      const cutShort = asserted < written && (unsettled.size || !asserted);
      if (!status && cutShort) fail("the assertion was never reached: a callback or promise is still awaited");
      if (!status) fs.writeFileSync(seal, "");
    });
    console.assert = assert.ok; // as it stands, it prints and goes on
    globalThis.assert = assert;
    let body;
    try { body = vm.compileFunction(test, [], { filename: TEST }); } catch (error) {
      fail(`the test does not compile: ${error.message}`);
    }
    try { ask("load"); } catch (error) {
      fail((error instanceof SyntaxError ? "it does not compile: " : "") + explain(error, "", code));
    }
    // The tests get their own copy of the prompt's helpers, but share its classes with the answer.
    const classes = prelude.match(/(?<=^class +)[\w$]+/gm) ?? [];
    vm.runInThisContext(prelude.replace(/^class +([\w$]+)[^{]*/gm, "class unused_$1 extends Object "));
    // Each name that the test lacks is the answer's, looked up only if it is used.
    for (const name of new Set([...(`${test} ${classes}`.match(/[A-Za-z_$][\w$]*/g) ?? []), entry ?? ""])) {
      const redefined = NAMESAKES.includes(name) && new RegExp(`\\bclass ${name}\\b`).test(code + prelude);
      if (name && (name === entry || redefined || !(name in globalThis))) {
        Reflect.defineProperty(globalThis, name, {
          configurable: true,
          get: () => ask("lookUp", name) ?? (name === entry ? fail(`the code does not define \`${name}\``) : undefined),
          set: (value) => define(globalThis, name, value),
        });
      }
    }
    body();
  }

  if (guarded) runTest();
  else serve();
})();
