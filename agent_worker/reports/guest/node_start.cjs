// Runs as each Node starts, and attaches the hook for the test runner that it may turn out to be.
// No option or reporter is added, so those of the project stay as they are.
"use strict";
try {
  if (require("worker_threads").isMainThread && !require("./run.cjs").isNested()) {
    const main = process.argv[1] || "";
    if (process.env.NODE_TEST_CONTEXT) require("./node_test_hook.cjs")(main);
    else if (/\/vitest(\.mjs)?$/.test(main)) require("./vitest_hook.cjs")(main);
    else require("./jest_hook.cjs")();
  }
} catch (error) {
  // A version that the hooks do not know gives no report.
}
