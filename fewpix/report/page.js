"use strict";
document.body.classList.add("live");

const menu = document.querySelector("#picker select");
let picked = "";

// `data-pick` holds the keys of the contestants that an element shows. The empty key picks no one.
function pick(key) {
  picked = key;
  if (menu) menu.value = key;
  document.body.classList.toggle("picking", key !== "");
  for (const element of document.querySelectorAll("[data-pick]")) {
    const shown = element.dataset.pick.split(" ").includes(key);
    element.classList.toggle("picked", shown);
    element.querySelector("button")?.setAttribute("aria-pressed", shown);
  }
}

// A line is too thin to hit exactly, so a click in a figure takes the nearest thing within a few pixels.
function clicked(event) {
  if (!event.target.closest("svg")) return event.target.closest("[data-pick]");
  let band = null;
  for (let radius = 0; radius <= 8; radius++) {
    for (let turn = 0; turn < (radius ? 8 : 1); turn++) {
      const angle = (turn * Math.PI) / 4;
      const [x, y] = [event.clientX + radius * Math.cos(angle), event.clientY + radius * Math.sin(angle)];
      for (const element of document.elementsFromPoint(x, y)) {
        const owner = element.closest("svg [data-pick]");
        if (owner && getComputedStyle(element).fillOpacity > 0.2) return owner;
        band ??= owner;
      }
    }
  }
  return band;
}

function showAll(table) {
  if (!table.classList.contains("short")) return;
  table.classList.remove("short");
  table.parentElement.nextElementSibling.remove();
}

// Ascending, then descending, then as ranked. Empty cells come last, and ties keep their ranks.
function sort(table, ranked, heading) {
  const order = { null: "ascending", ascending: "descending" }[heading.getAttribute("aria-sort")];
  const value = (row) => row.cells[heading.cellIndex].dataset.value ?? row.cells[heading.cellIndex].textContent;
  const compare = heading.classList.contains("number")
    ? (a, b) => a - b
    : (a, b) => a.localeCompare(b, "en", { numeric: true });
  const rows = [...ranked];
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  if (order) {
    const sign = order === "ascending" ? 1 : -1;
    rows.sort((a, b) => (value(a) === "") - (value(b) === "") || sign * compare(value(a), value(b)));
    heading.setAttribute("aria-sort", order);
  }
  table.tBodies[0].append(...rows);
  showAll(table);
}

for (const table of document.querySelectorAll("table.sortable")) {
  const ranked = [...table.tBodies[0].rows];
  for (const heading of table.tHead.rows[0].cells) heading.onclick = () => sort(table, ranked, heading);
}
for (const button of document.querySelectorAll(".more")) {
  button.onclick = () => showAll(button.previousElementSibling.querySelector("table"));
}
for (const button of document.querySelectorAll("button.copy")) {
  button.onclick = async () => {
    const shown = button.previousElementSibling;
    getSelection().selectAllChildren(shown); // a page on plain HTTP has no clipboard
    if (!navigator.clipboard) return;
    await navigator.clipboard.writeText(button.dataset.text ?? shown.textContent);
    button.textContent = "Copied";
  };
}
menu?.addEventListener("change", () => pick(menu.value));
document.addEventListener("keydown", (event) => event.key === "Escape" && pick(""));
document.addEventListener("click", (event) => {
  const keys = clicked(event)?.dataset.pick.split(" ");
  if (keys) pick(keys.includes(picked) ? "" : keys[0]);
  else if (event.target.closest("svg")) pick("");
});
