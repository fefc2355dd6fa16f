// Says that a task has ended or waits, to someone who is looking elsewhere.

// The symbol and the label for each outcome of a task that is not running.
const NEWS = {
  waiting: ["✋", "Needs approval"],
  paused: ["✋", "Paused"],
  held: ["✋", "Needs approval"],
  unpicked: ["✋", "Needs a pick"],
  planned: ["✋", "Plan ready"],
  checks_failed: ["✗", "Checks failed"],
  ci_failed: ["✗", "CI failed"],
  findings: ["✗", "Blocking findings"],
  unreviewed: ["!", "Not fully reviewed"],
  unpublished: ["✗", "Not published"],
  left_out: ["!", "Work left out"],
  untested: ["!", "Not tested"],
  base_red: ["!", "No new failures"],
  unchanged: ["○", "No changes"],
  completed: ["✓", "Done"],
  failed: ["✗", "Failed"],
  cancelled: ["■", "Stopped"],
};
const plainTitle = document.title;
const button = document.getElementById("notify");

button.hidden = window.Notification?.permission !== "default";
button.addEventListener("click", async () => {
  button.hidden = (await Notification.requestPermission()) !== "default";
});

export function setTitle(prefix) {
  document.title = prefix ? `${prefix} · ${plainTitle}` : plainTitle;
}

export const headline = (status) => (status in NEWS ? NEWS[status].join(" ") : "● Working");

/** Announces a change of status, and returns whether it did. Notifications are kept, so ZDR titles stay out. */
export function announce({ before, status, title, zdr, address }) {
  if (!before || before === status || !(status in NEWS) || document.hasFocus()) return false;
  if (window.Notification?.permission !== "granted") return true;
  try {
    // With one tag, the list and the task's own tab make one notification.
    const notification = new Notification(NEWS[status][1], { body: zdr ? "A ZDR task" : title, tag: `${address} ${status}`, renotify: true });
    notification.onclick = () => {
      focus();
      if (location.pathname !== address) location.assign(address);
    };
  } catch {
    // Phones allow only a service worker to notify. The title still says it.
  }
  return true;
}
