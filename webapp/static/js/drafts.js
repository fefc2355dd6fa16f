// Unsent text survives a reload. It stays in this tab's session storage, and frame.js clears that
// at signing out. No erasure could reach it there, so a ZDR draft is never stored.

export function keepDraft(form, isZdr) {
  const { prompt } = form.elements;
  const name = `draft ${document.body.dataset.user} ${form.dataset.draft}`;
  function save() {
    sessionStorage.removeItem(name);
    try {
      if (prompt.value && !isZdr()) sessionStorage.setItem(name, prompt.value);
    } catch {
      // Too long for the storage. Leaving the page asks first.
    }
  }
  prompt.value ||= sessionStorage.getItem(name) ?? "";
  save();
  for (const type of ["input", "change"]) form.addEventListener(type, save);
  // The text stays in the box until the server has taken it. This comes before a redirect.
  form.addEventListener("htmx:beforeOnLoad", ({ detail }) => {
    if (detail.requestConfig.elt !== form || detail.xhr.status >= 300) return;
    prompt.value = "";
    save();
  });
  addEventListener("beforeunload", (event) => {
    if (prompt.value && !sessionStorage.getItem(name)) event.preventDefault();
  });
  return save;
}
