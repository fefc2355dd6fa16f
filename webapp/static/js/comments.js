// Comments on lines. The server keeps them and lists them in #comments; copies stand under their lines.
// Each answer replaces that list, so all requests for it wait in the pane's one queue.

import { onKey } from "./keys.js";

const pane = document.getElementById("changes");

export const isEditing = () => Boolean(pane.querySelector("form.comment"));

function rowUnder(cell, content) {
  const row = Object.assign(document.createElement("tr"), { className: "remarks" });
  Object.assign(row.insertCell(), { colSpan: cell.closest(".split") ? 4 : 3 }).append(content);
  let above = cell.parentElement;
  while (above.nextElementSibling?.matches(".remarks")) above = above.nextElementSibling;
  above.after(row);
  htmx.process(row);
}

/** One whose line has changed since is in the list alone. */
export function placeComments() {
  for (const copy of pane.querySelectorAll(".remarks:not(:has(form))")) copy.remove();
  const open = [...pane.querySelectorAll("form.comment [name=id]")].map(({ value }) => value);
  for (const comment of pane.querySelectorAll("#comments .comment")) {
    if (open.includes(comment.dataset.id)) continue;
    const { path, place, code } = comment.dataset;
    const cells = pane.querySelectorAll(`.file[data-path="${CSS.escape(path)}"] [data-line="${place}"]`);
    const cell = [...cells].findLast(({ textContent }) => (code ? textContent.startsWith(code) : !textContent));
    if (cell) rowUnder(cell, comment.cloneNode(true));
  }
}

function edit(cell, comment) {
  const template = document.getElementById("comment-editor");
  if (!template || !cell?.dataset.line) return;
  const form = template.content.firstElementChild.cloneNode(true);
  const [side, line] = cell.dataset.line.split(":");
  const values = {
    id: comment?.dataset.id ?? "",
    text: comment?.querySelector("p").textContent ?? "",
    path: cell.closest(".file").dataset.path,
    code: cell.textContent.slice(0, 2000),
    side,
    line,
  };
  for (const [name, value] of Object.entries(values)) form.elements[name].value = value;
  function close() {
    form.closest("tr").remove();
    placeComments();
    cell.tabIndex = -1;
    if (document.activeElement === document.body) cell.focus({ preventScroll: true });
    pane.dispatchEvent(new Event("edited", { bubbles: true }));
  }
  form.addEventListener("reset", close);
  form.addEventListener("keydown", ({ key }) => key === "Escape" && form.elements.text.value === values.text && close());
  form.addEventListener("submit", () => (form.inert = true));
  form.addEventListener("htmx:afterRequest", ({ detail }) => {
    form.inert = false;
    if (detail.successful) close();
    else form.elements.text.focus();
  });
  comment?.closest("tr").remove();
  rowUnder(cell, form);
  form.elements.text.focus();
}

pane.addEventListener("click", ({ target }) => {
  if (target.matches(".n")) {
    const next = target.nextElementSibling;
    edit(next.matches(".n") ? next.nextElementSibling : next);
  } else if (target.matches("[data-edit]")) {
    const comment = target.closest(".comment");
    edit([...target.closest(".diff").querySelectorAll(`[data-line="${comment.dataset.place}"]`)].at(-1), comment);
  } else if (target.matches("[data-post]")) {
    // From the pane, since an earlier answer can replace the button while this waits.
    target.disabled = true;
    htmx.ajax("post", target.dataset.post, { source: pane, values: { id: target.value } });
  }
});
pane.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (!detail.successful) for (const button of pane.querySelectorAll("[data-post]")) button.disabled = false;
  else if (detail.requestConfig.path.endsWith("/send/")) pane.dispatchEvent(new Event("sent"));
});
onKey("c", () => edit(document.activeElement));
