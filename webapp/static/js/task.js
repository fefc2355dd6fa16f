// Keeps the task page current. All HTML comes from the server, from the templates of a reload.

import { listen } from "./socket.js";

const byId = (id) => document.getElementById(id);
const task = byId("task");
const scroller = byId("scroller");
const scrollToEnd = () => (scroller.scrollTop = scroller.scrollHeight);

function place({ id, html }) {
  const earlier = byId(id);
  if (earlier) earlier.outerHTML = html.trim();
  else byId("transcript").insertAdjacentHTML("beforeend", html);
}

function replaceHead(html) {
  const { tree } = byId("head").dataset;
  byId("head").outerHTML = html.trim();
  if (byId("head").dataset.tree !== tree) htmx.trigger("#changes", "refresh");
}

listen(
  () => `${task.dataset.socket}?after=${task.dataset.after}`,
  (update) => {
    const following = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
    update.entries?.forEach(place);
    if (update.after) task.dataset.after = update.after;
    if (update.head) replaceHead(update.head);
    if ("live" in update) byId("live").innerHTML = update.live;
    if (following && Object.keys(update).length) scrollToEnd();
  },
);
scrollToEnd();

for (const tab of task.querySelectorAll("[data-show]")) {
  tab.addEventListener("click", () => (task.dataset.pane = tab.dataset.show));
}

// The text stays in the box until the server has taken it.
byId("follow-up")?.addEventListener("htmx:afterRequest", ({ currentTarget: form, detail }) => {
  const { status, responseText } = detail.xhr;
  const reasons = {
    0: "Treadle cannot be reached. Try again.",
    401: "You are signed out. Copy your text and reload.",
    422: responseText,
  };
  byId("refusal").hidden = status === 204;
  byId("refusal").textContent = reasons[status] ?? "That was refused. Copy your text and reload.";
  if (status !== 204) return;
  if (detail.requestConfig.elt === form) form.elements.prompt.value = "";
  scrollToEnd();
});
