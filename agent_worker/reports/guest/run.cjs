// Writes down one run of a test runner, as lines of JSON. `run.py` is its twin for Python.
"use strict";
const { appendFileSync, existsSync, readFileSync, unlinkSync } = require("fs");

const FOLDER = require("path").dirname(__dirname);
const LONGEST_MESSAGE = 8000;
const { stringify } = JSON;

// Says whether a runner started this process. It is then a worker, or a part of some test.
function isNested() {
  for (let pid = process.pid; pid > 1; ) {
    if (existsSync(`${FOLDER}/active/${pid}`)) return true;
    const stat = readFileSync(`/proc/${pid}/stat`, "latin1");
    pid = Number(stat.slice(stat.lastIndexOf(")")).split(" ")[2]);
  }
  return false;
}

// Returns a function that never throws, so that a fault in a hook cannot fail the tests.
function quietly(action) {
  return function (...given) {
    try {
      return action.apply(this, given);
    } catch (error) {
      return null;
    }
  };
}

class Run {
  constructor() {
    const now = String(process.hrtime.bigint()).padStart(20, "0");
    this.path = `${FOLDER}/runs/${now}-${process.pid}`;
    this.marker = `${FOLDER}/active/${process.pid}`;
    appendFileSync(this.marker, "");
    appendFileSync(this.path, "");
  }

  test(file, titles, status, error) {
    this.write({ id: `${file}::${titles.join(" > ")}`, file, status, message: describe(error) });
  }

  // With titles it is a group of tests in the file that failed, and not the file.
  loadError(file, titles, error) {
    const name = titles.length ? `${file}::${titles.join(" > ")}` : file;
    const prefix = name + (titles.length ? " > " : "::");
    this.write({ name, prefix, file, message: describe(error) });
  }

  // Takes "whole", "early", or "unhandled" after an error that belongs to no test.
  end(how) {
    this.write({ end: how });
    unlinkSync(this.marker);
  }

  write(record) {
    appendFileSync(this.path, `${stringify(record)}\n`);
  }
}

function describe(error) {
  if (!error) return "";
  const text = error.message ? `${error.name || "Error"}: ${error.message}` : String(error);
  return text.split("\n    at ")[0].slice(0, LONGEST_MESSAGE);
}

module.exports = { Run, isNested, quietly };
