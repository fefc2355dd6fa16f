// Browses, searches and edits a task's files. Typed text is dropped only when its author says so.

import { showWorkspace } from "./workspace.js";

const byId = (id) => document.getElementById(id);
const [browser, search, editor] = ["file-browser", "file-search", "file-editor"].map(byId);
const { treeUrl, fileUrl, changeUrl, token } = byId("file-view").dataset;
const { text, path: newPath } = editor.elements;
const REASONS = {
  0: "Treadle cannot be reached. Check your network and try again.",
  401: "You are signed out. Sign in in another tab, then copy your text and reload.",
  413: "The text is too large to save here.",
};

let folder = "";
let file = null; // As the server last gave it. A new one has no version.
let newer = null; // The version that a save ran into.
let busy = false;
const loads = { list: 0, file: 0 }; // Numbers the loads, so that a slow answer never replaces a later one.

const isDirty = () => file !== null && text.value !== (file.text ?? "");
const mayLeave = () => !busy && (!isDirty() || confirm("Drop the text that you have not saved?"));

function say(id, message) {
  byId(id).textContent = message;
  byId(id).hidden = !message;
}

async function ask(url, options = {}) {
  // The first header gets a signed-out request a 401, and not the sign-in page.
  const headers = { "HX-Request": "true", "X-CSRFToken": token ?? "", "Content-Type": "application/json" };
  const response = await fetch(url, { headers, ...options }).catch(() => Response.error());
  if (response.ok) return response;
  const { status } = response;
  const isOurs = [409, 422, 503].includes(status) && response.headers.get("content-type")?.startsWith("text/plain");
  const message = isOurs ? await response.text() : (REASONS[status] ?? "That was refused. Copy your text and reload.");
  throw Object.assign(new Error(message), { status: isOurs ? status : 0 });
}

const read = async (path) => (await ask(`${fileUrl}?${new URLSearchParams({ path })}`)).json();

async function list() {
  const load = ++loads.list;
  try {
    const html = await (await ask(`${treeUrl}?${new URLSearchParams({ path: folder, q: search.q.value })}`)).text();
    if (load !== loads.list) return;
    byId("file-list").innerHTML = html;
    say("file-list-problem", "");
  } catch (error) {
    if (load !== loads.list) return;
    if (error.status !== 422 || !folder || search.q.value) return say("file-list-problem", error.message);
    folder = folder.split("/").slice(0, -1).join("/"); // Its last file has gone.
    await list();
  }
}

function show(shown) {
  [file, newer] = [shown, null];
  [browser.hidden, editor.hidden, byId("file-newer").hidden] = [file !== null, file === null, true];
  if (file === null) return list();
  const [isNew, mayEdit] = [!file.version, Boolean(changeUrl) && !file.locked];
  text.value = file.text ?? "";
  [text.hidden, text.readOnly, newPath.hidden] = [file.text === null, !mayEdit, !isNew];
  byId("file-save").hidden = !mayEdit || file.text === null;
  byId("file-delete").hidden = !mayEdit || isNew || file.kind === "not_here";
  say("file-name", file.path);
  say("file-note", file.note || (changeUrl && file.locked) || "");
  say("file-problem", "");
  byId("file-state").textContent = "";
}

function goToLine(number) {
  const lines = text.value.split("\n");
  const start = lines.slice(0, number - 1).reduce((sum, line) => sum + line.length + 1, 0);
  text.setSelectionRange(start, start);
  text.focus();
  text.scrollTo(0, (number - 4) * parseFloat(getComputedStyle(text).lineHeight));
}

async function open(path, line) {
  if (!(isDirty() && file.path === path)) {
    if (!mayLeave()) return;
    const [load, typed] = [++loads.file, text.value];
    try {
      const found = await read(path);
      if (load !== loads.file || text.value !== typed) return;
      show(found);
    } catch (error) {
      return say(file ? "file-problem" : "file-list-problem", error.message);
    }
  }
  (text.hidden ? byId("file-back") : text).focus();
  if (!text.hidden) goToLine(Number(line) || 1);
}

// Shows the version that a save ran into, beside the person's own text.
async function compare(path) {
  newer = await read(path).catch((error) => (error.status === 422 ? { text: "", version: null } : null));
  if (!newer) return;
  byId("file-newer-text").value = newer.text ?? newer.note;
  byId("file-newer").hidden = false;
}

async function change(version, typed) {
  if (busy) return;
  const path = file.path || newPath.value.trim();
  const body = JSON.stringify({ path, version, text: typed });
  busy = true;
  say("file-problem", "");
  byId("file-state").textContent = typed === null ? "Deleting…" : "Saving…";
  try {
    let response;
    while (!response) {
      response = await ask(changeUrl, { method: "POST", body }).catch((error) => {
        if (error.status !== 503) throw error;
        byId("file-state").textContent = "Opening the sandbox…";
      });
    }
    if (typed === null) return show(null);
    const [saved, meanwhile, start, end] = [await response.json(), text.value, text.selectionStart, text.selectionEnd];
    show(saved);
    if (meanwhile !== typed) text.value = meanwhile;
    text.setSelectionRange(start, end);
    byId("file-state").textContent = isDirty() ? "Not saved" : "Saved";
  } catch (error) {
    byId("file-state").textContent = typed === null ? "" : "Not saved";
    say("file-problem", error.message);
    if (error.status === 409 && file.version) await compare(path);
  } finally {
    busy = false;
  }
}

const firstChange = (section) => section.querySelector(".added[data-line]")?.dataset.line.replace("new:", "");

browser.addEventListener("click", ({ target }) => {
  const { dataset } = target.closest("[data-folder], [data-file]") ?? {};
  if (dataset?.file) open(dataset.file, dataset.line);
  else if (dataset) {
    folder = dataset.folder;
    list().then(() => byId("file-list").querySelector(".file-list button")?.focus());
  }
});
search.addEventListener("submit", (event) => {
  event.preventDefault();
  list();
});
search.addEventListener("input", () => search.q.value || list());
byId("file-new")?.addEventListener("click", () => {
  loads.file++;
  show({ path: "", text: "", version: null });
  newPath.value = folder && `${folder}/`;
  newPath.focus();
});

editor.addEventListener("submit", (event) => {
  event.preventDefault();
  if (!byId("file-save").hidden) change(file.version, text.value);
});
editor.addEventListener("keydown", (event) => {
  if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  editor.requestSubmit();
});
text.addEventListener("input", () => busy || (byId("file-state").textContent = isDirty() ? "Not saved" : ""));
byId("file-back").addEventListener("click", () => mayLeave() && show(null));
byId("file-delete").addEventListener("click", () => confirm(`Delete ${file.path}?`) && change(file.version, null));
byId("file-replace").addEventListener("click", () => change(newer.version, text.value));
byId("file-take").addEventListener("click", () => show(newer.version ? newer : null));
addEventListener("beforeunload", (event) => isDirty() && event.preventDefault());

document.addEventListener("workspace", ({ detail }) => detail.visible && detail.view === "files" && !file && list());
byId("changes").addEventListener("click", (event) => {
  const section = event.target.closest(".edit-file")?.closest(".file");
  if (!section) return;
  showWorkspace("files");
  open(section.dataset.path, firstChange(section));
});
