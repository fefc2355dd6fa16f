// The team switcher, and the button beside a secret that is shown once.

const switcher = document.querySelector(".switcher");

document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape" && switcher) switcher.open = false;
});

document.addEventListener("click", async ({ target }) => {
  if (switcher && !switcher.contains(target)) switcher.open = false;
  if (!target.matches("[data-copy]")) return;
  const secret = target.previousElementSibling;
  getSelection().selectAllChildren(secret);
  try {
    await navigator.clipboard.writeText(secret.textContent);
    target.textContent = "Copied";
  } catch {
    target.textContent = "Selected"; // Without HTTPS a page has no clipboard.
  }
});
