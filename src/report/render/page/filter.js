// Hides the rows of a diff that lack any word typed in its filter.
for (const diff of document.querySelectorAll(".diff")) {
  const input = /** @type {HTMLInputElement} */ (diff.querySelector("input"));
  const output = /** @type {HTMLOutputElement} */ (diff.querySelector("output"));
  const rows = [.../** @type {HTMLTableSectionElement} */ (diff.querySelector("tbody")).rows];
  const texts = rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());
  input.disabled = false;
  input.addEventListener("input", () => {
    const words = input.value.toLowerCase().split(/\s+/);
    rows.forEach((row, at) => {
      row.hidden = !words.every((word) => texts[at]?.includes(word));
    });
    output.value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} listed`;
  });
}
