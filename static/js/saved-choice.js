// Fills the composer from a saved task.

import { refuse } from "./failures.js";

const choice = document.getElementById("saved-choice");
const composer = choice.closest("form");
const { elements } = composer;
let picked = { prompt: "", references: [] };

function set(field, value) {
  if (field.options && ![...field.options].some((each) => each.value === value && !each.disabled)) return;
  const property = field.type === "checkbox" ? "checked" : "value";
  if (field[property] === value) return;
  field[property] = value;
  field.closest("details")?.setAttribute("open", "");
  field.dispatchEvent(new Event("change", { bubbles: true }));
}

function fill(saved) {
  if (!saved.repositories.includes(elements.repository.value)) set(elements.repository, saved.repositories[0]);
  // First, since the text must not be kept as a draft under zero data retention.
  if (saved.zdr) {
    // Also if a repository has ticked the box, so that it stays ticked in another.
    elements.zdr.checked = false;
    set(elements.zdr, true);
  }
  // What the person has ticked stays, and with it the limits on what they have typed.
  const added = [];
  for (const each of composer.querySelectorAll("[name=references]")) {
    const isTheirs = each.checked && !picked.references.includes(each.value);
    if (!isTheirs) set(each, saved.references.includes(each.value));
    if (!isTheirs && each.checked) added.push(each.value);
  }
  set(elements.branch, saved.branch);
  set(elements.model, saved.model);
  for (const [name, value] of Object.entries(saved.rules)) set(elements[name], value);
  // What the person has typed stays, after the saved prompt.
  const typed = elements.prompt.value.replace(picked.prompt, "").trim();
  picked = { prompt: saved.prompt, references: added };
  // A draft from before a reload can have the prompt already.
  elements.prompt.value = typed.startsWith(saved.prompt) ? typed : `${saved.prompt}\n\n${typed}`.trim();
  elements.prompt.dispatchEvent(new Event("input", { bubbles: true }));
  choice.open = false;
  elements.prompt.focus();
}

choice.addEventListener("click", async ({ target }) => {
  if (!target.dataset.fields) return;
  const response = await fetch(target.dataset.fields, { redirect: "error" }).catch(() => null);
  if (response?.ok) fill(await response.json());
  else refuse("That saved task could not be loaded. Reload the page, and try again.");
});
