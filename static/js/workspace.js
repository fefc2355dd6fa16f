// The frame of the Workspace tab. Its views hear of every change by the "workspace" event.

const POLL_MS = { none: 2000, opening: 400, open: 2000 };
const pane = document.getElementById("workspace");
const bar = document.getElementById("sandbox-state");
let shown = "";
let told = "";
let timer;

function tell() {
  const detail = { state: pane.dataset.state, view: pane.dataset.view, visible: pane.checkVisibility() };
  if (told === JSON.stringify(detail)) return;
  told = JSON.stringify(detail);
  document.dispatchEvent(new CustomEvent("workspace", { detail }));
}

async function load() {
  const reply = await fetch(pane.dataset.address, { redirect: "error" });
  const html = reply.ok ? await reply.text() : shown;
  if (html === shown) return; // Or a button would lose the focus.
  bar.innerHTML = shown = html;
  htmx.process(bar);
  pane.dataset.state = bar.firstElementChild.dataset.state;
}

async function poll() {
  const isInView = pane.checkVisibility() && !document.hidden;
  if (isInView) await load().catch(() => {}); // The page's own socket reports a lost connection.
  tell();
  clearTimeout(timer);
  if (isInView) timer = setTimeout(poll, POLL_MS[pane.dataset.state]);
}

function choose(view) {
  pane.dataset.view = view;
  for (const each of pane.querySelectorAll("[data-choose]")) each.ariaPressed = each.dataset.choose === view;
}

export function showWorkspace(view) {
  choose(view);
  document.querySelector('[data-show="workspace"]').click();
  poll();
}

if (pane) {
  for (const button of pane.querySelectorAll("[data-choose]")) {
    button.addEventListener("click", () => {
      choose(button.dataset.choose);
      tell();
    });
  }
  new MutationObserver(poll).observe(document.getElementById("task"), { attributeFilter: ["data-pane"] });
  document.addEventListener("visibilitychange", poll);
  bar.addEventListener("htmx:afterRequest", poll);
}
