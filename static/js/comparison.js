// The page that compares attempts. Each of its parts is replaced when the server says that it has changed.

import "./failures.js";
import { listen } from "./socket.js";

function replace(part, html) {
  const opened = [...part.querySelectorAll("details[id][open]")].map(({ id }) => id);
  const focused = part.contains(document.activeElement) && document.activeElement.closest("[id]");
  part.innerHTML = html;
  htmx.process(part);
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  const again = focused && document.getElementById(focused.id);
  if (again) (again.querySelector(":scope > summary") ?? again).focus({ preventScroll: true });
}

const stop = listen(
  () => document.getElementById("main").dataset.socket,
  ({ parts = {}, gone }) => {
    for (const [id, html] of Object.entries(parts)) replace(document.getElementById(id), html);
    if (!gone) return;
    stop();
    location.reload();
  },
);
