// Hides the rows of a diff that lack any word typed in its filter. A number is a broker whose
// replica or leadership changes: 4 is neither broker 14 nor orders-4. +4 gains one and -4 loses one.
for (const diff of document.querySelectorAll(".diff")) {
  const input = /** @type {HTMLInputElement} */ (diff.querySelector("input"));
  const output = /** @type {HTMLOutputElement} */ (diff.querySelector("output"));
  const header = [...diff.querySelectorAll("th")].map((cell) => cell.textContent);
  const rows = [.../** @type {HTMLTableSectionElement} */ (diff.querySelector("tbody")).rows].map((row) => {
    const cells = [...row.cells].map((cell) => cell.textContent ?? "");
    const changes = ["Change", "Leader"].map((name) => cells[header.indexOf(name)] ?? "").join(" ");
    const signed = changes.match(/(?<!\S)[+-]?\d+/g) ?? [];
    const brokers = [...signed, ...signed.map((id) => id.replace(/^[+-]/, ""))];
    return { row, brokers, text: cells.join(" ").toLowerCase() };
  });
  input.disabled = false;
  input.addEventListener("input", () => {
    const words = input.value.toLowerCase().replace(/\bbroker\s+(?=\d)/g, "").split(/\s+/);
    for (const { row, brokers, text } of rows) {
      row.hidden = !words.every((word) => (/^[+-]?\d+$/.test(word) ? brokers : text).includes(word));
    }
    output.value = `${rows.filter(({ row }) => !row.hidden).length} of ${rows.length} listed`;
  });
}
