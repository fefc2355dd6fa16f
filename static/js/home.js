import "./composer.js";
import "./list.js";
import { keepDraft } from "./drafts.js";
import { completeFileNames } from "./mentions.js";

const composer = document.querySelector(".composer");
if (composer) {
  const { repository, branch, model, zdr } = composer.elements;
  const rivals = [...composer.querySelectorAll(".rivals select")];
  const suggestBranches = () => {
    branch.placeholder = repository.selectedOptions[0].dataset.default ?? "";
    branch.setAttribute("list", `branches-${repository.value}`);
  };
  repository.addEventListener("change", () => {
    branch.value = "";
    suggestBranches();
  });
  suggestBranches();

  const references = [...composer.querySelectorAll("[name=references]")];
  const hideOwn = () => {
    for (const each of references) each.disabled = each.parentElement.hidden = each.value === repository.value;
  };
  repository.addEventListener("change", hideOwn);
  hideOwn();

  // Where the team or a repository imposes zero data retention, the box only shows that.
  let wished = false;
  const showZdr = () => {
    const used = [repository.selectedOptions[0], ...references.filter((each) => each.checked && !each.disabled)];
    const imposed = used.some((each) => "zdr" in each.dataset);
    zdr.disabled = imposed;
    zdr.checked = imposed || wished;
    zdr.parentElement.hidden = !imposed && !("free" in zdr.parentElement.dataset);
    // With no approved model the choice stays, and the server says what to do.
    const approved = model.querySelector("[data-zdr]");
    for (const choice of [model, ...rivals]) {
      for (const option of choice.options) {
        option.disabled = zdr.checked && approved && option.value && !("zdr" in option.dataset);
      }
    }
    if (model.selectedOptions[0].disabled) approved.selected = true;
    for (const rival of rivals) if (rival.selectedOptions[0].disabled) rival.value = "";
  };
  zdr.addEventListener("change", () => {
    wished = zdr.checked;
    showZdr();
  });
  for (const each of [repository, ...references]) each.addEventListener("change", showZdr);
  showZdr();

  // The count stays in sight when the section is folded, since each attempt costs money.
  const showAttempts = () => {
    const count = 1 + rivals.filter((each) => each.value).length;
    const estimate = document.getElementById("estimate");
    document.getElementById("attempts-count").textContent = count > 1 ? `: ${count}` : "";
    composer.querySelector(".choices .primary").textContent = count > 1 ? `Start ${count} attempts` : "Start task";
    if (count > 1 || estimate.textContent.trim()) htmx.trigger(estimate, "refresh");
  };
  composer.addEventListener("change", showAttempts);
  addEventListener("pageshow", showAttempts);

  const kept = composer.querySelectorAll("select[name], input[name]:not([type=hidden], [type=file], [name=zdr])");
  keepDraft(composer, () => zdr.checked, () => [...kept]);
  completeFileNames(composer, () => repository.selectedOptions[0].dataset.files);
}
