// Puts the terminal's own page in the Workspace tab. Nothing of xterm.js is loaded before that.

const slot = document.getElementById("terminal-slot");

function open() {
  const frame = Object.assign(document.createElement("iframe"), { src: slot.dataset.page, title: "Terminal" });
  slot.replaceChildren(frame);
}

slot.querySelector("button").addEventListener("click", open);
// After a reload the shell waits only for a minute, so this cannot wait until the tab is shown.
if (sessionStorage.getItem(slot.dataset.memory)) open();
