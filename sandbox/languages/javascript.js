// Runs one test. As `tests` it reaches the answer, which runs as `answer`, only through a pipe:
// plain data crosses as copies, and the answer's other objects as proxies. As `beside` it does both.
(() => {
  "use strict";
  const fs = require("fs"), v8 = require("v8"), vm = require("vm"), util = require("util");
  const { types } = util, { writeFileSync, writeSync } = fs;
  const role = process.argv[1], guarded = role === "tests";
  const exit = process.reallyExit.bind(process);
  const ANSWER = "solution.js", TEST = "test.js";
  const job = role === "answer" ? {} : JSON.parse(fs.readFileSync(0, "utf8"));
  const note = (name, text) => writeFileSync(`${job.seal}.${name}`, text);

  function fail(why) {
    writeSync(2, why);
    exit(1);
  }
  const broken = () => fail(guarded ? "the answer's process stopped before the test was over" : "");

  // The test starts again beside the answer. Only its own values can cause this.
  function move() {
    note("again", "move");
    exit(0);
  }

  // ---- Messages

  function send(message) {
    const body = v8.serialize(message), header = Buffer.alloc(4);
    header.writeUInt32BE(body.length);
    try { fs.writeFileSync(4, Buffer.concat([header, body])); } catch { broken(); }
    return body.length;
  }

  function read(size) {
    const data = Buffer.alloc(size);
    for (let at = 0; at < size; ) at += fs.readSync(3, data, at, size - at) || broken();
    return data;
  }

  function receive() {
    try {
      const body = read(read(4).readUInt32BE());
      return [...v8.deserialize(body), body.length];
    } catch { return broken(); }
  }

  // ---- Values. Both sides keep `seen`, and each message carries its contents, so aliases hold.

  const lent = [], lentHandles = new Map(), borrowed = new Map(), borrowedHandles = new Map();
  let approximated = false; // the test has used something that only resembles the answer's value
  const ERRORS = { Error, TypeError, RangeError, SyntaxError, ReferenceError, URIError, EvalError };
  const SHARED = [Object, Array, Map, Set, Number, String, Boolean, ...Object.values(ERRORS)]
    .flatMap((kind) => [kind, kind.prototype])
    .concat(Symbol.iterator, Symbol.toPrimitive, Symbol.toStringTag, Symbol.hasInstance);
  const isObject = (value) => value === Object(value);
  const copiesItself = (value) => types.isDate(value) || types.isRegExp(value) || ArrayBuffer.isView(value);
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
      pairs(parts).forEach(([key, value]) => define(o, String(key), value));
    }],
  };
  CONTAINERS.bare = [() => Object.create(null), ...CONTAINERS.object.slice(1)];

  const crossedAs = new WeakMap(); // each copied container's kind, which it may since have outgrown

  function containerKind(value) {
    const parent = Object.getPrototypeOf(value);
    if (types.isProxy(value) || !Object.isExtensible(value) || Object.getOwnPropertySymbols(value).length) return false;
    if (Array.isArray(value)) return parent === Array.prototype && Object.keys(value).length === value.length && "array";
    if (parent === Set.prototype) return types.isSet(value) && "set";
    if (parent === Map.prototype) return types.isMap(value) && "map";
    const live = (each) => !each.enumerable || !each.writable || (!guarded && typeof each.value === "function");
    const kind = parent === null ? "bare" : parent === Object.prototype && "object";
    return kind && !Object.values(Object.getOwnPropertyDescriptors(value)).some(live) && kind;
  }

  function pack(root, seen) {
    const numbers = new Map(seen.map((value, number) => [value, number])), nodes = new Map();
    const describe = (value) => {
      if (borrowedHandles.has(value)) return ["yours", borrowedHandles.get(value)];
      if (SHARED.includes(value)) return ["shared", SHARED.indexOf(value)];
      if (typeof value === "symbol") return ["symbol", value.description];
      if (guarded && types.isNativeError(value) && !("answerLine" in value)) move();
      if (copiesItself(value)) return ["as is", value];
      if (types.isNativeError(value)) {
        const base = Object.keys(ERRORS).findLast((name) => value instanceof ERRORS[name]) ?? "Error";
        const parent = Object.getPrototypeOf(value), ownClass = guarded || SHARED.includes(parent) ? null : lend(parent);
        const facts = Object.entries(value).filter(([, each]) => !isObject(each) && typeof each !== "symbol");
        return ["error", base, String(value.name), String(value.message), placeOf(value, ANSWER), ownClass, facts];
      }
      const kind = containerKind(value);
      if (kind) return contents(value, kind);
      return ["lent", lend(value), typeof value === "function" ? "function" : Array.isArray(value)];
    };
    const contents = (value, kind) => {
      crossedAs.set(value, kind);
      return [kind, CONTAINERS[kind][1](value).map((part) => encode(part))];
    };
    const encode = (value) => {
      if (!isObject(value) && typeof value !== "symbol") return value;
      if (!numbers.has(value)) {
        const number = seen.push(value) - 1;
        numbers.set(value, number);
        nodes.set(number, describe(value));
      }
      return [numbers.get(value)];
    };
    seen.slice().forEach((value, number) => {
      const copied = isObject(value) && !borrowedHandles.has(value) && !lentHandles.has(value);
      const kind = copied && crossedAs.get(value);
      // One that has gained a hole or a method, or was frozen, now only resembles its copy.
      if (kind) nodes.set(number, [...contents(value, kind), containerKind(value) !== kind]);
      else if (copied && (types.isDate(value) || types.isTypedArray(value))) nodes.set(number, describe(value));
    });
    return [encode(root), nodes];
  }

  function lend(value) {
    if (guarded) move();
    if (!lentHandles.has(value)) lentHandles.set(value, lent.push(value) - 1);
    return lentHandles.get(value);
  }

  function unpack([root, nodes], seen) {
    const fill = (number) => {
      const [kind, parts, outgrown] = nodes.get(number);
      approximated ||= Boolean(outgrown);
      crossedAs.set(seen[number], kind);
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
      else if (copied && types.isDate(value) && types.isDate(changed)) value.setTime(+changed);
      else if (copied && types.isTypedArray(value) && types.isTypedArray(changed)) value.set(changed);
    });
    return decode(root);
  }

  function build(kind, first, ...rest) {
    if (kind === "yours") return lent[Number(first)];
    if (kind === "shared") return SHARED[Number(first)];
    if (kind === "as is") return copiesItself(first) ? first : broken();
    approximated = true;
    if (kind === "symbol") return Symbol(first);
    if (kind === "lent") return borrow(first, rest[0]);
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

  function borrow(handle, shape) {
    if (borrowed.has(handle)) return borrowed.get(handle);
    // A bound function has no `prototype` of its own to contradict the real one's.
    const blank = shape === "function" ? function () {}.bind() : shape ? [] : {};
    const forward = (operation) => (_, ...args) => ask(operation, proxy, ...args);
    const proxy = new Proxy(blank, {
      get: (_, key) => (shape === "function" && key in CALLING ? Function.prototype[key] : ask("get", proxy, key)),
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

  const operations = {
    __proto__: null,
    ...Object.fromEntries(["get", "set", "has", "apply", "construct", "deleteProperty", "getPrototypeOf"].map((each) => [each, Reflect[each]])),
    ownKeys: Object.keys,
    hasOwn: (target, key) => Object.prototype.propertyIsEnumerable.call(target, key) || (key === "length" && Array.isArray(target)),
    load() {
      const source = `${fs.readFileSync(ANSWER, "utf8")}\n;return (code$, value$) => eval(code$)`;
      const own = { exports: {} };
      const body = vm.compileFunction(source, [], { filename: ANSWER });
      Object.assign(globalThis, { module: own, exports: own.exports });
      const local = body();
      operations.lookUp = (name) => { try { return local(name); } catch { return own.exports[name]; } };
      operations.assign = (name, value) => void local(`${name} = value$`, value);
    },
  };

  // What crossing costs, in estimates and not timings, so that load decides nothing.
  const SECONDS_A_CALL = 400e-6, SECONDS_A_BYTE = 120e-9;
  const MOST_BYTES_KEPT = 20_000, MOST_CALLS_KEPT = 200;
  let seen = [], calls = 0, secondsLeft = job.secondsForCopying || Infinity;

  function ask(operation, ...args) {
    if (secondsLeft < 0) move();
    const sent = send([operation, seen.length, pack(args, seen)]);
    const [threw, packed, received] = receive();
    let value;
    try { value = unpack(packed, seen); } catch { broken(); }
    // Until they are forgotten, earlier values are sent again, and the answer has a say in those.
    const alone = calls >= MOST_CALLS_KEPT || sent > MOST_BYTES_KEPT;
    if (operation === "apply") secondsLeft -= SECONDS_A_CALL + (alone ? SECONDS_A_BYTE * sent : 0);
    if (received > sent + MOST_BYTES_KEPT) secondsLeft = Infinity;
    if (operation !== "lookUp") calls += 1;
    if (alone || received > MOST_BYTES_KEPT) seen = [];
    if (threw) throw value;
    return value;
  }

  function serve() {
    vm.runInThisContext(fs.readFileSync("prelude.js", "utf8"));
    for (;;) {
      const [operation, kept, packed] = receive();
      seen.length = kept;
      let reply;
      try { reply = [false, operations[operation](...unpack(packed, seen))]; } catch (error) { reply = [true, error]; }
      send([reply[0], pack(reply[1], seen)]);
    }
  }

  function placeOf(error, file) {
    return Number(new RegExp(`${file}:(\\d+)`).exec(error?.stack)?.[1]) || 0;
  }

  // ---- The tests' side

  function explain(error, test, code) {
    const show = (value) => util.inspect(value, { depth: 4, breakLength: Infinity, compact: true }).slice(0, 300);
    const lineOf = (source, line) => source.split("\n")[line - 1]?.trim().slice(0, 300);
    const line = placeOf(error, TEST);
    const where = line && test.trim().includes("\n") ? `at \`${lineOf(test, line)}\`: ` : "";
    if (error?.code === "ERR_ASSERTION") {
      const compares = /^((deep)?(strict)?equal|==)$/i.test(error.operator);
      // Only the answer's own result is a value that two attempts can agree on.
      const direct = new RegExp(`qual\\(\\s*(await )?(candidate|${job.entry})\\(`).test(lineOf(test, line));
      const whole = { depth: 20, maxArrayLength: null, maxStringLength: null };
      if (compares && direct && (error.actual ?? "") !== "") note("got", util.inspect(error.actual, whole));
      return where + (compares ? `expected ${show(error.expected)}, got ${show(error.actual)}` : `the assertion failed: ${error.message}`);
    }
    const answerLine = error?.answerLine || placeOf(error, ANSWER);
    const at = answerLine ? ` (line ${answerLine}: ${lineOf(code, answerLine)})` : "";
    return where + (error instanceof Error ? `${error.name}: ${error.message}${at}` : `threw ${show(error)}`);
  }

  const NAMESAKES = ["Event", "EventTarget", "File", "Headers", "Request", "Response"]; // Node has them too

  // Notes the built-in functions that a test names, and returns a way to find those since replaced.
  function watch(words, owners) {
    const isPatched = (name) => new RegExp(`\\.${name}\\s*=(?!=)|['"]${name}['"]`).test(job.test);
    const watched = owners.flatMap((owner) => words.flatMap((name) => {
      const value = Object.getOwnPropertyDescriptor(owner, name)?.value;
      return isObject(value) && !isPatched(name.replaceAll("$", "\\$")) ? [[owner, name, value]] : [];
    }));
    return (onChange) => {
      for (let at = 0; at < watched.length; at += 1) {
        const { 0: owner, 1: name, 2: value } = watched[at];
        if (owner[name] !== value) onChange(owner, name, value);
      }
    };
  }

  function runTest() {
    const { test, seal, entry, prelude } = job;
    const code = fs.readFileSync(ANSWER, "utf8");
    fs.ftruncateSync(0); // or the answer could read it through /proc
    const words = [...new Set([...(test.match(/[A-Za-z_$][\w$]*/g) ?? []), ...(entry ? [entry] : [])])];
    const report = (error) => fail(explain(error, test, code));
    const { apply } = Reflect, catches = /\b(catch|throws|rejects)\b/.test(test);
    let asserted = 0, awaited = 0, over = false, forReplaced = () => {};
    const counting = (check) => new Proxy(check, {
      apply(_, self, args) {
        asserted += 1;
        forReplaced((_, name) => fail(`the code replaced \`${name}\`, which the test relies on`));
        try { return apply(check, self, args); } catch (error) {
          // The answer could swallow what its callback throws.
          if (error?.code === "ERR_ASSERTION" && (!catches || placeOf(new Error(), ANSWER))) report(error);
          throw error;
        }
      },
      get: (_, key) => (typeof check[key] === "function" && /^[a-z]/.test(String(key)) ? counting(check[key]) : check[key]),
    });
    const load = require, real = load("assert"), assert = counting(real);
    const ownRequire = Object.assign((name) => (/^(node:)?assert\b/.test(name) ? counting(load(name)) : load(name)), load);
    const hasItsOwn = /\bfunction assert\b|\bassert\s*=\s*(function\b|\(|\w+\s*=>)/.test(test);
    const mentions = test.replace(/^\s*\/\/.*/gm, "").match(/\bassert(?!\.fail|(\.ok)?\(false|\.strict;)[.(]/g);
    const written = hasItsOwn ? 0 : mentions?.length ?? 0;
    const checksByFailing = !written && /\bthrow\b|\bfail\(|\bassert(\.ok)?\(false|\bprocess\.exit/.test(test);
    const waits = /\b(async|await|then|rejects|Promise|set(Timeout|Interval|Immediate)|node:test)\b/.test(test);
    const finish = (status) => {
      if (status || !over) return;
      if (asserted < written && awaited) fail("the assertion was never reached: a promise is still awaited");
      if (!asserted && !checksByFailing) fail("the assertion was never reached");
      if (approximated) note("again", "confirm");
      writeFileSync(seal, "");
    };
    process.on("uncaughtException", report);
    if (!test.includes("unhandledRejection")) process.on("unhandledRejection", report); // the answer may listen too
    process.on("exit", finish);
    process.exit = (status = process.exitCode) => {
      if (!new Error().stack.split("\n")[2].includes(TEST)) fail("the answer's process exited before the test was over");
      over = true;
      finish(status);
      exit(status ?? 0);
    };
    console.assert = assert.ok; // as it stands, it prints and goes on
    let body;
    try {
      const scope = { __proto__: null, assert, require: ownRequire };
      body = vm.compileFunction(test, [], { filename: TEST, contextExtensions: [scope] });
    } catch (error) {
      note("broken_test", "");
      fail(`the test does not compile: ${error.message}`);
    }
    vm.runInThisContext(prelude); // apart from the answer, these are the tests' own helpers
    const ours = new Set(words.filter((name) => name in globalThis));
    if (!guarded) {
      const kinds = [Object, Array, Map, Set, Number, String, RegExp, Promise];
      const owners = [globalThis, real, real.strict, console, Math, JSON, ...kinds, ...kinds.map((each) => each.prototype)];
      forReplaced = watch(words.filter((name) => name !== entry && !NAMESAKES.includes(name) && !/^(module|exports|log)$/.test(name)), owners);
      const pending = new WeakSet();
      const init = (promise, parent) => parent && (pending.add(promise), (awaited += 1));
      if (waits) v8.promiseHooks.createHook({ init, settled: (promise) => (awaited -= pending.delete(promise)) });
    }
    const perform = guarded ? ask : (operation, ...args) => operations[operation](...args);
    try { perform("load"); } catch (error) {
      fail((error instanceof SyntaxError ? "it does not compile: " : "") + explain(error, "", code));
    }
    forReplaced((owner, name, value) => (owner[name] = value));
    // Each name that the test lacks is the answer's, looked up only if it is used.
    for (const name of words) {
      const redefined = NAMESAKES.includes(name) && new RegExp(`\\bclass ${name}\\b`).test(code);
      const isSetByAnswer = !guarded && !ours.has(name) && name in globalThis;
      if (isSetByAnswer || (ours.has(name) && name !== entry && !redefined)) continue;
      let isLookingUp = false, assigned; // beside the answer, a name that it lacks leads back here
      const get = () => {
        if (isLookingUp) return assigned;
        const before = approximated;
        isLookingUp = true;
        const value = perform("lookUp", name);
        isLookingUp = false;
        approximated = before || (guarded && typeof value !== "function");
        if (guarded && typeof value === "function") define(globalThis, name, value);
        if (name !== entry) secondsLeft = Infinity;
        return value === undefined && name === entry ? fail(`the code does not define \`${name}\``) : value;
      };
      const set = (value) => {
        if (guarded) return define(globalThis, name, value);
        if (isLookingUp) return (assigned = value);
        isLookingUp = true;
        try { return perform("assign", name, value); } finally { isLookingUp = false; }
      };
      Reflect.defineProperty(globalThis, name, { configurable: true, get, set });
    }
    try { body(); } catch (error) { report(error); }
    over = true;
    // A timer of the answer's need not run out, unless it may call the test back.
    const hasCallback = /=>|[(,=:]\s*function\b/.test(test);
    if (!guarded && !waits && !hasCallback && asserted >= Math.max(written, 1)) {
      finish(process.exitCode);
      exit(process.exitCode ?? 0);
    }
  }

  if (role === "answer") serve();
  else runTest();
})();
