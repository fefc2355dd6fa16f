// Records Jest's results, whichever program starts it, by wrapping two of its functions.
"use strict";
const Module = require("module");
const { Run, isNested, quietly } = require("./run.cjs");

let current = null;

const begin = quietly((options) => {
  if (options.listTests || isNested()) return null;
  current = { run: new Run(), files: 0, expected: Infinity, unhandled: false };
  process.once("exit", end); // This is how --bail ends.
  return current;
});

const end = quietly(() => {
  const { run, files, expected, unhandled } = current;
  current = null;
  process.removeListener("exit", end);
  run.end(files < expected ? "early" : unhandled ? "unhandled" : "whole");
});

const recordFile = quietly((totals, result) => {
  const { testFilePath: file, testResults: tests, testExecError: error, displayName } = result;
  const project = displayName ? [`[${displayName.name || displayName}]`] : [];
  if (error && !tests.length) current.run.loadError(file, project, error);
  else if (error) current.unhandled = true;
  for (const { ancestorTitles, title, status, failureMessages } of tests) {
    const known = status === "passed" || status === "failed" ? status : "skipped";
    current.run.test(file, [...project, ...ancestorTitles, title], known, failureMessages[0]);
  }
  current.files += 1;
  current.expected = totals.numTotalTestSuites;
});

const WRAPPERS = {
  "@jest/core": (real) => ({
    async runCLI(options, ...rest) {
      const own = begin(options);
      try {
        const outcome = await real.runCLI(options, ...rest);
        if (own) own.expected = outcome.results.numTotalTestSuites;
        return outcome;
      } finally {
        if (own) end();
      }
    },
  }),
  "@jest/test-result": (real) => ({
    addResult(totals, result) {
      recordFile(totals, result);
      return real.addResult(totals, result);
    },
  }),
};

module.exports = () => {
  const load = Module._load;
  Module._load = function (name) {
    const real = load.apply(this, arguments);
    if (name !== "@jest/core" && name !== "@jest/test-result") return real;
    // A copy, because the module's own exports cannot be replaced.
    const own = Object.getOwnPropertyDescriptors;
    return Object.defineProperties({}, { ...own(real), ...own(WRAPPERS[name](real)) });
  };
};
