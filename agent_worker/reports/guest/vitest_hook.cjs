// Records Vitest's results. A built-in reporter is handed its state, which is read at the exit.
"use strict";
const { readFileSync, realpathSync } = require("fs");
const { dirname } = require("path");
const { pathToFileURL } = require("url");
const { Run, quietly } = require("./run.cjs");

const STATUSES = { pass: "passed", fail: "failed", skip: "skipped", todo: "skipped" };

const hasVerdict = ({ result }) => result && (result.state === "pass" || result.state === "fail");

function record(run, vitest) {
  let unfinished = false;
  let failures = 0;

  function visit(task, file, titles) {
    const { state = task.mode, errors = [] } = task.result || {};
    if (task.tasks) {
      if (errors.length) run.loadError(file, titles, errors[0]);
      else if (!STATUSES[state]) unfinished = true;
      // After a failed beforeAll its tests count as skipped, which would hide the cause.
      const held = errors.length ? task.tasks.filter(hasVerdict) : task.tasks;
      for (const each of held) visit(each, file, [...titles, each.name]);
    } else if (STATUSES[state]) {
      run.test(file, titles, STATUSES[state], errors[0]);
      if (state === "fail") failures += 1;
    } else {
      unfinished = true;
    }
  }

  for (const file of vitest.state.getFiles()) {
    visit(file, file.filepath, file.projectName ? [`[${file.projectName}]`] : []);
  }
  const { bail } = vitest.config;
  if (unfinished || (bail && failures >= bail)) run.end("early");
  else run.end(vitest.state.getUnhandledErrors().length ? "unhandled" : "whole");
}

let begun = false;
const begin = quietly((vitest) => {
  if (begun) return;
  begun = true;
  const run = new Run();
  process.once("exit", quietly(() => record(run, vitest)));
});

function wrapReporters(exported) {
  for (const [name, { prototype }] of Object.entries(exported).filter(([, each]) => each)) {
    if (!name.endsWith("Reporter") || !prototype || !prototype.onInit) continue;
    const { onInit } = prototype;
    prototype.onInit = function (vitest, ...rest) {
      begin(vitest);
      return onInit.call(this, vitest, ...rest);
    };
  }
}

module.exports = (main) => {
  const dist = `${dirname(realpathSync(main))}/dist`;
  const moved = readFileSync(`${dist}/node.js`, "utf8").includes("DefaultReporter"); // In 4.1.
  const reporters = pathToFileURL(`${dist}/${moved ? "node" : "reporters"}.js`);
  import(reporters).then(wrapReporters).catch(() => {});
};
