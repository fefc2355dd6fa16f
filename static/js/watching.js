// Tells the server while this task is on screen, so that no notification says what the page shows.

const address = document.querySelector("meta[name=watching]").content;
// Without the page's team, or each report would switch the person's other tabs to it.
const headers = { "X-CSRFToken": JSON.parse(document.body.getAttribute("hx-headers"))["X-CSRFToken"], "HX-Request": "true" };

function report() {
  // A report that is lost costs at most one needless notification.
  if (document.visibilityState === "visible") fetch(address, { method: "POST", headers }).catch(() => {});
}

report();
setInterval(report, 10_000);
document.addEventListener("visibilitychange", report);
