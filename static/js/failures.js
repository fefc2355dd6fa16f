// What a page says when one of its requests fails.

const UNREACHABLE = "Treadle cannot be reached. Check your network and try again.";
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

function placeFor(source) {
  const own = source?.closest("form.comment, .pane");
  if (!own) return document.getElementById("refusal");
  // A narrow page shows one pane at a time, so each has its own.
  const note = own.querySelector(":scope > .refusal, #pane-refusal") ?? make("p", { className: "note error refusal", role: "alert" });
  if (!note.isConnected) own.insertBefore(note, own.querySelector(":scope > header")?.nextSibling ?? own.firstChild);
  return note;
}

export function refuse(text, source) {
  const note = placeFor(source);
  if (!note) return;
  note.textContent = text;
  note.hidden = !text;
  if (text) note.scrollIntoView({ block: "nearest" });
}

function offerAgain(source, status) {
  const reasons = { 0: UNREACHABLE, 401: "You are signed out. Reload to sign in.", 404: "This is no longer there. Reload the page." };
  const text = reasons[status] ?? "This did not load. Try again, and tell an admin if it goes on.";
  if (source.matches("button")) return (source.textContent = text);
  if (!source.matches(".pane, .unloaded, #find")) return;
  const again = make("button", { type: "button", textContent: "Try again", onclick: () => htmx.trigger(source, "refresh") });
  const note = make("p", { className: "empty", role: "alert" });
  note.append(make("span", { textContent: text }), again);
  (source.matches("#find") ? document.getElementById("tasks") : source).replaceChildren(note);
}

document.addEventListener("htmx:afterRequest", ({ detail: { requestConfig, successful, xhr } }) => {
  if (requestConfig.verb !== "post") return;
  const reasons = { 0: UNREACHABLE, 401: "You are signed out. Copy your text and reload.", 422: xhr.responseText, 507: xhr.responseText };
  refuse(successful ? "" : (reasons[xhr.status] ?? "That was refused. Copy your text and reload."), requestConfig.elt);
});

for (const type of ["htmx:sendError", "htmx:responseError"]) {
  document.addEventListener(type, ({ detail: { requestConfig, xhr } }) => {
    if (requestConfig.verb === "get") offerAgain(requestConfig.elt, xhr.status);
  });
}
