// Looks at the report in the frame as a reader would, and writes what it saw into the outer page.
const frame = /** @type {HTMLIFrameElement} */ (document.querySelector("iframe"));
window.addEventListener("load", () => {
  const page = /** @type {Document} */ (frame.contentDocument);
  const all = (/** @type {string} */ selector) => [...page.querySelectorAll(selector)];
  const shownRows = () => all(".diff tbody tr").filter((row) => row.checkVisibility());
  const filtered = (/** @type {string} */ words) => {
    for (const input of page.querySelectorAll("input:enabled")) {
      /** @type {HTMLInputElement} */ (input).value = words;
      input.dispatchEvent(new Event("input"));
    }
    return shownRows().map((row) => row.textContent);
  };
  const { backgroundColor, color } = getComputedStyle(page.body);
  const seen = {
    text: page.body.innerText,
    colours: [backgroundColor, color],
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    verdictBottom: all("header")[0]?.getBoundingClientRect().bottom,
    bars: [...all("figure")[0]?.querySelectorAll(".bars i") ?? []].map((bar) => ({
      width: bar.getBoundingClientRect().width,
      height: parseFloat(getComputedStyle(bar, "::before").height),
    })),
    crowdedLabels: all(".bars b").filter((label) => label.scrollWidth > label.clientWidth).length,
    foreign: all("[src], [href], #injected, [onmouseover], script ~ script").length,
    rows: shownRows().length,
    filtered: filtered("CLICKS"),
    byBroker: ["26", "broker 26", "+26", "-26"].map((words) => filtered(words).length),
    unfiltered: filtered("").length,
  };
  document.body.textContent = `seen:${encodeURIComponent(JSON.stringify(seen))}:seen`;
});
