// One box that ticks every case that can be settled from this page.

for (const all of document.querySelectorAll("[data-select-all]")) {
  const boxes = [...all.form.querySelectorAll('[name^="case:"]:enabled')];
  const follow = () => (all.checked = boxes.every((box) => box.checked));

  all.parentElement.hidden = boxes.length < 2;
  all.addEventListener("change", () => boxes.forEach((box) => (box.checked = all.checked)));
  boxes.forEach((box) => box.addEventListener("change", follow));
  follow();
}
