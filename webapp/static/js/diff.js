// The changes pane: which diff it shows and how, and moving through it.

import { isEditing, placeComments } from "./comments.js";
import { onKey, step } from "./keys.js";

const byId = (id) => document.getElementById(id);
const [task, pane] = ["task", "changes"].map(byId);
const view = { turn: "", layout: localStorage.layout ?? "" };
const toggled = new Map(); // What the reader has folded or unfolded, which a refresh keeps.
const WIDE_PIXELS = 960; // As in diff.css.
const SPLIT_PIXELS = 600;
let scrolled = 0;

function arrange() {
  byId("diff-wide")?.setAttribute("aria-pressed", task.classList.contains("wide"));
  const tree = byId("file-tree");
  if (tree) tree.open = pane.clientWidth >= WIDE_PIXELS;
}

function show(changes) {
  Object.assign(view, changes);
  localStorage.layout = view.layout;
  if (!isEditing() || confirm("Discard the comment that you are writing?")) htmx.trigger(pane, "refresh");
}

pane.addEventListener("htmx:configRequest", ({ detail }) => {
  if (detail.elt !== pane) return;
  detail.parameters.turn = view.turn;
  detail.parameters.layout = innerWidth >= SPLIT_PIXELS ? view.layout : "";
});
pane.addEventListener("htmx:beforeSwap", () => (scrolled = pane.querySelector(".files")?.scrollTop ?? 0));
pane.addEventListener("htmx:afterSwap", ({ target }) => {
  if (target === pane) {
    for (const [id, open] of toggled) byId(id)?.toggleAttribute("open", open);
    arrange();
  }
  placeComments();
  if (target === pane) pane.querySelector(".files")?.scrollTo(0, scrolled);
});

pane.addEventListener("change", ({ target }) => target.id === "diff-turn" && show({ turn: target.value }));
pane.addEventListener("click", (event) => {
  const { target } = event;
  const file = target.closest(".file > summary")?.parentElement;
  const link = target.closest(".tree a");
  if (file) toggled.set(file.id, !file.open);
  if (target.id === "diff-split") show({ layout: view.layout ? "" : "split" });
  if (target.id === "diff-wide") {
    task.classList.toggle("wide");
    arrange();
  }
  if (link) {
    event.preventDefault();
    const named = byId(link.hash.slice(1));
    toggled.set(named.id, (named.open = true));
    arrange();
    named.scrollIntoView();
    named.firstElementChild.focus({ preventScroll: true });
  }
});

pane.addEventListener("keydown", (event) => {
  const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!by || !event.target.matches(".file > summary, .diff, .code")) return;
  const top = pane.querySelector(".files").getBoundingClientRect().top;
  if (step(event.target.closest(".file").querySelectorAll("[data-line]"), by, top)) event.preventDefault();
});

function moveToFile(by) {
  const top = pane.querySelector(".files")?.getBoundingClientRect().top;
  step(pane.querySelectorAll(".file"), by, top)?.scrollIntoView();
}
task.querySelector(".tabs").addEventListener("click", arrange);
onKey("n", () => moveToFile(1));
onKey("p", () => moveToFile(-1));
