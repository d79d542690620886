// Marks what tables.css needs to know: the name of each cell's column, and which tables do not fit.
"use strict";
const SHORT_CODE = 12; // characters
const tables = document.querySelectorAll(".rst-content table");

for (const table of tables) {
  for (const cell of table.querySelectorAll("td")) {
    cell.dataset.column = table.tHead?.rows[0].cells[cell.cellIndex].textContent ?? "";
  }
  for (const code of table.querySelectorAll("code")) {
    code.classList.toggle("short", code.textContent.length <= SHORT_CODE);
  }
}

function fitTables() {
  for (const table of tables) {
    table.classList.remove("stacked");
    table.classList.toggle("stacked", table.scrollWidth > table.parentElement.clientWidth);
  }
}

addEventListener("load", () => document.fonts.ready.then(fitTables));
addEventListener("resize", fitTables);
