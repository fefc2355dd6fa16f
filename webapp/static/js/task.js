// Keeps the task page current. All HTML comes from the server, from the templates of a reload.

import "./composer.js";
import { listen } from "./socket.js";

const byId = (id) => document.getElementById(id);
const task = byId("task");
const scroller = byId("scroller");
const scrollToEnd = () => (scroller.scrollTop = scroller.scrollHeight);

function place({ id, html }) {
  const earlier = byId(id);
  if (earlier) earlier.outerHTML = html.trim();
  else byId("transcript").insertAdjacentHTML("beforeend", html);
  htmx.process(byId(id));
}

// The head names the version of what each pane shows. A pane in view loads when that changes.
function refreshPanes() {
  for (const pane of task.querySelectorAll(".pane")) {
    const version = byId("head").dataset[pane.id];
    if (pane.offsetParent && pane.dataset.version !== version) {
      pane.dataset.version = version;
      htmx.trigger(pane, "refresh");
    }
  }
}

function warnOfSwitch() {
  const choice = byId("follow-up")?.elements.model?.selectedOptions[0];
  if (!choice) return;
  const { model, tokens } = byId("head").dataset;
  const cost = (tokens * choice.dataset.price) / 1e6;
  const price = cost >= 0.005 ? `, for about $${cost.toFixed(2)}` : "";
  byId("switch").hidden = choice.value === model || tokens === "0";
  byId("switch").textContent = `${choice.text} will read all ${Number(tokens).toLocaleString("en")} tokens anew, uncached${price}.`;
}

listen(
  () => `${task.dataset.socket}?after=${task.dataset.after}`,
  (update) => {
    if (update.erased) return location.reload();
    const following = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
    update.entries?.forEach(place);
    if (update.after) task.dataset.after = update.after;
    if (update.head) {
      byId("head").outerHTML = update.head.trim();
      htmx.process(byId("head"));
      refreshPanes();
      warnOfSwitch();
    }
    if ("live" in update) byId("live").innerHTML = update.live;
    if (following && Object.keys(update).length) scrollToEnd();
  },
);
scrollToEnd();
addEventListener("DOMContentLoaded", refreshPanes); // By then htmx has read the page.

for (const tab of task.querySelectorAll("[data-show]")) {
  tab.addEventListener("click", () => {
    task.dataset.pane = tab.dataset.show;
    refreshPanes();
  });
}
addEventListener("resize", refreshPanes);
byId("follow-up")?.addEventListener("change", warnOfSwitch);
byId("follow-up")?.addEventListener("htmx:afterRequest", scrollToEnd);
