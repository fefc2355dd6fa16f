// What is not sent yet survives a reload. It stays in this tab's session storage, and frame.js clears
// that at signing out. No erasure could reach it there, so a ZDR draft is never stored.

const nameOf = (place, part) => ["draft", document.body.dataset.user, place, part].filter(Boolean).join(" ");

export const readDraft = (place, part) => sessionStorage.getItem(nameOf(place, part));

/** Stores a draft, or removes it if its text is empty. */
export function storeDraft(place, part, text) {
  sessionStorage.removeItem(nameOf(place, part));
  try {
    if (text) sessionStorage.setItem(nameOf(place, part), text);
  } catch {
    // Too long for the storage. Leaving the page asks first.
  }
}

const propertyOf = (field) => (field.type === "checkbox" ? "checked" : "value");

function restore(field, value) {
  if (!field || field[propertyOf(field)] === value) return;
  if (field.options && ![...field.options].some((each) => each.value === value && !each.disabled)) {
    // The saved option no longer exists, so the person has to choose another.
    field.prepend(new Option("Choose again", ""));
    field.required = true;
    value = "";
  }
  field[propertyOf(field)] = value;
  field.closest("details")?.setAttribute("open", "");
  field.dispatchEvent(new Event("change", { bubbles: true }));
}

/** Keeps a form's text, and the fields that `choices` returns. Returns the function that saves both. */
export function keepDraft(form, isZdr, choices) {
  const { prompt } = form.elements;
  const place = form.dataset.draft;
  function save() {
    const text = isZdr() ? "" : prompt.value;
    const chosen = choices().map((field) => [field.id || field.name, field[propertyOf(field)]]);
    storeDraft(place, "choices", text && JSON.stringify(chosen));
    storeDraft(place, "", text);
  }
  prompt.value ||= readDraft(place) ?? "";
  for (const [name, value] of JSON.parse(readDraft(place, "choices")) ?? []) restore(form.elements[name], value);
  save();
  for (const type of ["input", "change"]) form.addEventListener(type, save);

  // The text stays in the box until the server has taken it. What was typed meanwhile stays on.
  let sent = "";
  form.addEventListener("htmx:beforeRequest", ({ detail }) => {
    if (detail.elt === form) sent = prompt.value;
  });
  // This comes before a redirect.
  form.addEventListener("htmx:beforeOnLoad", ({ detail }) => {
    if (detail.requestConfig.elt !== form || detail.xhr.status >= 300) return;
    if (prompt.value.startsWith(sent)) prompt.value = prompt.value.slice(sent.length).trimStart();
    const started = detail.xhr.getResponseHeader("HX-Redirect")?.match(/\/tasks\/([\w-]+)\/$/)?.[1];
    if (started && !isZdr()) {
      storeDraft(started, "", prompt.value);
      prompt.value = "";
    }
    form.dispatchEvent(new Event("taken"));
    save();
  });
  addEventListener("beforeunload", (event) => {
    if ((prompt.value && !readDraft(place)) || form.attached?.length) event.preventDefault();
  });
  return save;
}
