import "./composer.js";
import { listen } from "./socket.js";

listen(
  () => `/ws/tasks/${location.search}`,
  ({ list }) => {
    if (list) document.getElementById("tasks").innerHTML = list;
  },
);

const composer = document.querySelector(".composer");
if (composer) {
  const { repository, branch } = composer.elements;
  const suggestBranches = () => {
    branch.placeholder = repository.selectedOptions[0].dataset.default;
    branch.setAttribute("list", `branches-${repository.value}`);
  };
  repository.addEventListener("change", () => {
    branch.value = "";
    suggestBranches();
  });
  suggestBranches();
}
