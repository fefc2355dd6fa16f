// Records the results of one file of `node --test`, in the process that runs that file.
"use strict";
const { Readable } = require("stream");
const { Run, quietly } = require("./run.cjs");

// Node does not expose the stream of test events, so it is known by the first that it emits.
function findEvents(found) {
  Readable.prototype.emit = function (type, ...rest) {
    if (typeof type === "string" && type.startsWith("test:")) {
      delete Readable.prototype.emit;
      found(this);
    }
    return Object.getPrototypeOf(Readable.prototype).emit.call(this, type, ...rest);
  };
}

module.exports = (file) => {
  const run = new Run();
  const titles = [];
  let tests = 0;
  let failures = 0;
  let started = false;
  let planned = false;
  let thrown = null;

  function finish({ name, nesting, skip, todo, details: { type, error } }) {
    const path = [...titles.slice(0, nesting), name];
    const cause = error && (error.cause || error);
    const excused = [skip, todo].some((reason) => reason || reason === "");
    const status = excused ? "skipped" : error ? "failed" : "passed";
    if (type !== "suite") run.test(file, path, status, cause);
    else if (error && error.failureType !== "subtestsFailed") run.loadError(file, path, cause);
    tests += 1;
    if (status === "failed") failures += 1;
  }

  function end(code) {
    if (!tests && code) run.loadError(file, [], thrown);
    // Node counts a file with no tests as one test, which passes if the file runs to its end.
    else if (!tests && !started) run.test(file, ["(file)"], "passed");
    if (started && !planned && (tests || !code)) run.end("early");
    else run.end(code && tests && !failures ? "unhandled" : "whole");
  }

  findEvents((events) => {
    events.on("test:enqueue", () => (started = true));
    events.on("test:start", ({ name, nesting }) => (titles[nesting] = name));
    events.on("test:pass", quietly(finish));
    events.on("test:fail", quietly(finish));
    events.on("test:plan", ({ nesting }) => (planned = planned || nesting === 0));
  });
  process.on("uncaughtExceptionMonitor", (error) => (thrown = error));
  process.once("exit", quietly(end));
};
