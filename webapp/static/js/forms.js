// What all forms share.

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.target.closest(".composer")?.requestSubmit();
  }
});

// A second click while the server works must not start a second task.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (event.defaultPrevented) return;
  const question = form.dataset.confirm;
  if (form.classList.contains("busy") || (question && !confirm(question))) event.preventDefault();
  else form.classList.add("busy");
});

addEventListener("pageshow", () => {
  for (const form of document.forms) form.classList.remove("busy");
});
