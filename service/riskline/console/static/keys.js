// Keyboard shortcuts. Every page also works without them.

const note = document.querySelector("[data-draft]");
// The letters that chose what has the focus, until something else is pressed.
let chosen = "";
// No word is two of the verdicts' letters, so that is a change of mind. Three can be: "ill".
const CHANGE_OF_MIND = /^[liu]{2}$/i;

addEventListener("pointerdown", () => (chosen = ""));

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.key === "Shift") return;
  if (event.repeat && chosen) return event.preventDefault();
  const before = chosen;
  chosen = "";
  if (event.key === "Escape") return document.activeElement.blur();
  if (event.target.matches("input, textarea, select")) return;

  const key = event.key.toLowerCase();
  // A held key must not carry a verdict over to the next case.
  if (event.repeat && key === "enter") return event.preventDefault();
  if (key.length > 1 || (key === " " && !before)) return;
  const target = [...document.querySelectorAll("[data-key]")].find((e) => e.dataset.key === key);

  if (note && (!target || (before && !CHANGE_OF_MIND.test(before + key)))) {
    // These are words, and their letters must not choose a verdict. This one lands in the note.
    note.focus();
    note.setRangeText(before, note.value.length, note.value.length, "end");
    return;
  }
  if (key === "j" || key === "k") return moveInQueue(key === "j" ? 1 : -1);
  if (!target || event.repeat) return;
  event.preventDefault();
  if (target.matches("input, textarea")) return target.focus();
  if (!note) return target.click();
  target.focus();
  chosen = before + event.key;
});

function moveInQueue(step) {
  const rows = [...document.querySelectorAll("[data-row]")];
  rows[Math.max(rows.indexOf(document.activeElement) + step, 0)]?.focus();
}
