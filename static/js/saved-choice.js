// Fills the composer from a saved task.

import { refuse } from "./failures.js";

const choice = document.getElementById("saved-choice");
const composer = choice.closest("form");
const { elements } = composer;
let picked = "";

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
  for (const each of composer.querySelectorAll("[name=references]")) set(each, saved.references.includes(each.value));
  // Before the text, which must not be kept as a draft under zero data retention.
  if (saved.zdr) set(elements.zdr, true);
  set(elements.branch, saved.branch);
  set(elements.model, saved.model);
  for (const [name, value] of Object.entries(saved.rules)) set(elements[name], value);
  // What the person has typed stays, after the saved prompt.
  const typed = elements.prompt.value.replace(picked, "").trim();
  picked = saved.prompt;
  elements.prompt.value = typed ? `${picked}\n\n${typed}` : picked;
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
