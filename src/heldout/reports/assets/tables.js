// Sorting and filtering. A cell's data-key is lowest for the best, and a cell without one goes last.
function setUpLeaderboard(section) {
  const table = section.querySelector(".leaderboard");
  const rows = [...table.tBodies[0].rows];
  let sortedBy = null;

  function sort(heading) {
    const reversed = sortedBy === heading;
    sortedBy = reversed ? null : heading;
    const numeric = heading.classList.contains("number");
    const cell = (row) => row.cells[heading.cellIndex].dataset;
    const known = rows.filter((row) => cell(row).key);
    known.sort((a, b) => (numeric ? cell(a).key - cell(b).key : cell(a).key.localeCompare(cell(b).key)));
    if (reversed) known.reverse();
    table.tBodies[0].append(...known, ...rows.filter((row) => !cell(row).key));
    const rising = !numeric || known.some((row) => "rising" in cell(row));
    for (const other of table.tHead.rows[0].cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", rising === reversed ? "descending" : "ascending");
  }

  const buttons = table.querySelectorAll(".sort");
  buttons.forEach((button) => (button.onclick = () => sort(button.parentElement)));
  buttons[1]?.click();

  section.querySelector(".filter")?.addEventListener("input", ({ target }) => {
    const wanted = target.value.trim().toLowerCase();
    for (const row of rows) row.hidden = !row.cells[0].dataset.key.toLowerCase().includes(wanted);
  });
}

/** A table that is too wide becomes a block for each row, so that no figure is ever out of sight. */
function fitTables(section) {
  for (const table of section.querySelectorAll(".scroll > table")) {
    if (!table.offsetParent) continue;
    table.classList.remove("stacked", "banded");
    if (table.offsetWidth <= table.parentElement.clientWidth + 1) continue;
    const labels = [...table.tHead.rows[0].cells].map((cell) => cell.firstChild?.textContent ?? "");
    for (const row of table.tBodies[0].rows) [...row.cells].forEach((cell, n) => (cell.dataset.label = labels[n]));
    table.classList.add("stacked");
    const columns = table.tHead.querySelectorAll(".number").length;
    table.style.setProperty("--columns", columns);
    table.classList.toggle("banded", table.clientWidth > 600 && table.clientWidth / columns > 76);
  }
}
