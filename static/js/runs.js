// Folds runs of finished calls into one line. The result depends on the entries alone, so it is
// the same whether they came one by one or all at once.

const FEWEST_CALLS = 4;
const NEWEST_LEFT_OUT = 2;
const FOLDABLE = ".call:not(.started, .check, .script, .compacted, .by-person, :has(.picture)), .thought, p.hint";

const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function describe(run) {
  const count = (selector) => run.querySelectorAll(selector).length;
  const [calls, reads, edits, failed] = [".call", ".call.read_file", ".call.edit", ".call:not(.ok)"].map(count);
  const kinds = Object.entries({ command: calls - reads - edits, read: reads, edit: edits });
  const parts = kinds.filter(([, number]) => number).map(([noun, number]) => counted(number, noun));
  const [what, last, ending] = run.firstElementChild.children;
  what.textContent = new Intl.ListFormat("en-GB").format(parts);
  last.textContent = [...run.querySelectorAll(".call > summary > code")].at(-1).textContent;
  ending.textContent = failed ? `${failed} failed` : "";
}

function fold(group) {
  const runs = group.filter((each) => each.matches(".run"));
  if (runs.length ? group.length === 1 : group.filter((each) => each.matches(".call")).length < FEWEST_CALLS) return;
  const run = runs[0] ?? document.getElementById("run").content.firstElementChild.cloneNode(true);
  if (!runs.length) group[0].before(run);
  // What someone is reading stays in sight.
  run.open ||= group.some((each) => each.open || each.matches(".linked"));
  const at = group.indexOf(run);
  run.firstElementChild.after(...group.slice(0, Math.max(at, 0)));
  for (const each of group.slice(at + 1)) {
    if (each.matches(".run")) each.remove();
    run.append(...(each.matches(".run") ? [...each.children].slice(1) : [each]));
  }
  describe(run);
}

export function foldRuns(transcript) {
  foldRepairs(transcript);
  let group = [];
  for (const entry of [...transcript.children].slice(0, -NEWEST_LEFT_OUT)) {
    if (entry.matches(`.run, ${FOLDABLE}`)) group.push(entry);
    else if (group.length) fold(group.splice(0));
  }
  fold(group);
}

// Puts a repair's steps inside its entry. Those from an earlier page stand before it.
function foldRepairs(transcript) {
  for (const repair of transcript.querySelectorAll(".repair")) {
    const steps = [...transcript.querySelectorAll(`:scope > [data-repair="${repair.id}"]`)];
    const isEarlier = (step) => step.compareDocumentPosition(repair) & Node.DOCUMENT_POSITION_FOLLOWING;
    const [earlier, later] = [steps.filter(isEarlier), steps.filter((step) => !isEarlier(step))];
    repair.firstElementChild.after(...earlier);
    repair.append(...later);
  }
  for (const failure of transcript.querySelectorAll(".script.failed:not(.fixed):has(~ .repair.repaired)")) {
    failure.classList.add("fixed");
    failure.open = false;
  }
}
