// The Preview view: lists the sandbox's ports, and shows one of them in a frame.

const POLL_MS = 1500;
const NO_SANDBOX = "A web server that runs in the task's sandbox shows here.";
const NO_PORT = "Nothing listens in the sandbox. Ask the agent to start the dev server, or start it in the terminal.";

const view = document.getElementById("preview");
const form = view.querySelector("form");
const { port, path } = form.elements;
const link = form.querySelector("a");
const note = view.querySelector("[role=status]");
let workspace = {};
let chosen = "";
let frame = null;
let timer;

const address = () => `${view.dataset.address}${port.value}/?${new URLSearchParams({ path: path.value })}`;

function close() {
  frame?.remove();
  frame = null;
}

// In a new frame each time, which adds nothing to the history of Treadle's page.
function open() {
  close();
  frame = view.querySelector("template").content.querySelector("iframe").cloneNode();
  frame.src = link.href = address();
  frame.dataset.port = port.value;
  view.append(frame);
}

function show({ ports = [], problem = "" }) {
  const names = ports.map(String);
  if (names.join() !== [...port.options].map((each) => each.value).join()) {
    port.replaceChildren(...names.map((name) => new Option(`Port ${name}`, name)));
    port.value = [chosen, frame?.dataset.port].find((name) => names.includes(name)) ?? names[0];
  }
  form.hidden = !names.length;
  note.textContent = problem || (names.length ? "" : workspace.state === "open" ? NO_PORT : NO_SANDBOX);
  if (!names.length) close();
  else if (frame?.dataset.port !== port.value) open();
}

async function load() {
  const reply = await fetch(`${view.dataset.address}?watching=${frame?.dataset.port ?? ""}`, { redirect: "manual" });
  if (reply.ok) show(await reply.json());
  else if (reply.status < 500) show({ problem: "This task's previews are no longer open to you." });
}

async function poll() {
  const isInView = workspace.visible && workspace.view === "preview" && !document.hidden;
  if (isInView) await load().catch(() => {}); // The page's own socket reports a lost connection.
  clearTimeout(timer);
  if (isInView) timer = setTimeout(poll, POLL_MS);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  open();
});
port.addEventListener("change", () => {
  chosen = port.value;
  open();
});
path.addEventListener("input", () => (link.href = address()));
document.addEventListener("visibilitychange", poll);
document.addEventListener("workspace", ({ detail }) => {
  workspace = detail;
  poll();
});
