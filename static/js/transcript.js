// The conversation: where entries go, when it scrolls, and links to its items.

import { onKey, step } from "./keys.js";
import { foldRuns } from "./runs.js";

const byId = (id) => document.getElementById(id);
const [scroller, transcript, newest, permalink] = ["scroller", "transcript", "newest", "permalink"].map(byId);
const NEAR_PIXELS = 40;

let following = true;
let lastTop = 0;
const atEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_PIXELS;

function follow(on) {
  following = on;
  newest.hidden = on;
}

export function scrollToEnd() {
  follow(true);
  scroller.scrollTop = scroller.scrollHeight;
  lastTop = scroller.scrollTop;
}

// Only a move upwards ends the following: text that arrives also takes the end out of view.
function noteScrolling() {
  if (!scroller.checkVisibility()) return;
  if (atEnd()) follow(true);
  else if (scroller.scrollTop < lastTop) follow(false);
  lastTop = scroller.scrollTop;
}

// An entry never changes, so the head says which hosts have been allowed since.
function markAllowedHosts() {
  const allowed = byId("head").dataset.hosts.split(" ");
  for (const row of transcript.querySelectorAll("form.blocked")) {
    row.classList.toggle("lifted", allowed.includes(row.elements.host.value));
  }
}

/** Runs `change`, and stays at the end if that is where the reader was. */
export function keepingPlace(change) {
  noteScrolling();
  change();
  markAllowedHosts();
  if (following) scrollToEnd();
}

export function place(entries) {
  for (const { id, html } of entries) {
    const earlier = byId(id);
    if (earlier) earlier.outerHTML = html.trim();
    else transcript.insertAdjacentHTML("beforeend", html);
    if (earlier?.matches(".repair")) {
      byId(id).append(...earlier.querySelectorAll(".repair-step"));
      byId(id).open = earlier.open;
    }
    htmx.process(byId(id));
  }
  foldRuns(transcript);
}

function mark(entry) {
  transcript.querySelector(".linked")?.classList.remove("linked");
  entry.classList.add("linked");
}

function showLinked() {
  const entry = byId(location.hash.slice(1));
  if (!entry?.dataset.at) return;
  mark(entry);
  for (const folded of [entry, entry.closest(".run, .repair")]) if (folded?.matches("details")) folded.open = true;
  entry.scrollIntoView({ block: "center" });
  follow(atEnd());
}

// One link moves to the entry at hand. Its `at` lets the server add the page that has the entry.
function offerLink({ target }) {
  const entry = target.closest("[data-at]");
  if (!entry) return;
  permalink.href = `?at=${entry.dataset.at}#${entry.id}`;
  permalink.style.top = `${entry.getBoundingClientRect().top - scroller.getBoundingClientRect().top + scroller.scrollTop}px`;
  permalink.hidden = false;
  permalink.classList.remove("copied");
}

permalink.addEventListener("click", async (event) => {
  if (event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  history.replaceState(null, "", permalink.href);
  mark(byId(permalink.hash.slice(1)));
  // Without HTTPS a page has no clipboard, and the address bar has to do.
  await navigator.clipboard?.writeText(permalink.href).then(() => permalink.classList.add("copied"), () => {});
});

// Earlier entries must not push away what is being read.
let fromEnd = null;
transcript.addEventListener("htmx:beforeSwap", ({ target }) => {
  fromEnd = target.matches(".earlier") ? scroller.scrollHeight - scroller.scrollTop : null;
  follow(following && !target.matches(".earlier, .later"));
});
transcript.addEventListener("htmx:afterSettle", () => {
  foldRuns(transcript);
  markAllowedHosts();
  if (fromEnd !== null) scroller.scrollTop = scroller.scrollHeight - fromEnd;
  fromEnd = null;
  follow(atEnd());
});

for (const type of ["pointerover", "focusin"]) transcript.addEventListener(type, offerLink);
transcript.addEventListener("click", ({ target }) => {
  if (target.closest("summary")) requestAnimationFrame(() => follow(atEnd()));
});
scroller.addEventListener("scroll", noteScrolling);
newest.addEventListener("click", scrollToEnd);
addEventListener("hashchange", showLinked);
new ResizeObserver(() => following && scrollToEnd()).observe(scroller);
// A picture gets its height only once it has loaded.
scroller.addEventListener("load", () => following && scrollToEnd(), true);

const move = (by) => step(transcript.querySelectorAll(".run, [data-at]"), by, scroller.getBoundingClientRect().top);
onKey("j", () => move(1));
onKey("k", () => move(-1));
onKey(".", scrollToEnd);

foldRuns(transcript);
markAllowedHosts();
scrollToEnd();
showLinked();
