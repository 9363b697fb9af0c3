// Keeps the page up to date, and sends a person's orders. The server words and escapes all the markup.

/** @typedef {{verdict: string, sections: string}} Fragments */
/** @typedef {{proposal: ?Fragments, proposal_summary: string[], risks: string[], cluster: ?Fragments, history: Fragments}} Reports */
/** @typedef {{name: ?string, revision: number, can_run: boolean, pause: ?object, proposal: ?string, job: ?{proposal: string}}} Status */
/** @typedef {{user: ?string, status: Status, verdict: Fragments, share_done: ?number, reports: ?Reports}} View */
/**
 * What a dialog asks. Without a `body`, it only signs in.
 * @typedef {{question: string, effect: string, fields: string[], body?: (typed: FormData) => object}} Order
 */

const POLL_MS = 2000;
const TIMEOUT_MS = 8000;

/** @type {(selector: string) => HTMLElement} */
const element = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const dialog = /** @type {HTMLDialogElement} */ (element("dialog"));
const form = /** @type {HTMLFormElement} */ (element("form"));

/** @type {{status: Status, reports: Reports, time: Date} | undefined} */
let shown;
/** The markup that each element was last given. @type {WeakMap<Element, string>} */
const markup = new WeakMap();
let latestRequest = 0;

class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @type {(path: string, token: ?string, body?: object) => Promise<any>} */
async function ask(path, token, body) {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  throw new Refusal(response.status, answer?.error ?? `The service answered ${response.status}.`);
}

/**
 * Replaces an element's content, and keeps what the reader had opened, scrolled to and focused.
 * @type {(element: Element, html: string) => void}
 */
function fill(element, html) {
  if (markup.get(element) === html) return;
  markup.set(element, html);
  const parts = () => /** @type {HTMLElement[]} */ ([...element.querySelectorAll("details, summary, .scroll")]);
  const before = parts().map((part) => ({
    isOpen: part.hasAttribute("open"),
    hasFocus: part === document.activeElement,
    scroll: { left: part.scrollLeft, top: part.scrollTop },
  }));
  element.innerHTML = html;
  parts().forEach((part, at) => {
    if (part.matches(".scroll")) part.tabIndex = 0;
    if (!before[at]) return;
    part.toggleAttribute("open", before[at].isOpen);
    part.scrollTo(before[at].scroll);
    if (before[at].hasFocus) part.focus({ preventScroll: true });
  });
}

/** @type {(id: string, fragments: ?Fragments) => void} */
function showPart(id, fragments) {
  element(id).hidden = !fragments;
  fill(element(`${id} .verdict`), fragments?.verdict ?? "");
  for (const sections of document.querySelectorAll(`${id} .sections`)) fill(sections, fragments?.sections ?? "");
}

/** @param {View} view */
function show({ user, status, verdict, share_done, reports }) {
  showPart("#status", verdict);
  if (reports) {
    showPart("#proposal", reports.proposal);
    element("#proposal > details").hidden = !reports.proposal?.sections;
    showPart("#cluster", reports.cluster);
    showPart("#history", reports.history);
  }
  shown = { status, reports: /** @type {Reports} */ (reports ?? shown?.reports), time: new Date() };
  document.title = [element("#status h2").textContent, status.name ?? "rackplan"].join(" · ");
  element("#user").textContent = user;
  /** @type {HTMLProgressElement} */ (element("progress")).value = share_done ?? 0;
  const visible = {
    progress: share_done !== null,
    "#sign-in": !user,
    "#sign-out": user,
    "#pause": !status.pause,
    "#resume": status.pause,
    "#abort": status.job,
    "#approve": status.can_run,
    main: true,
  };
  for (const [selector, isVisible] of Object.entries(visible)) element(selector).hidden = !isVisible;
}

/** @type {(selector: string, text: string) => void} */
function complain(selector, text) {
  // A screen reader would repeat an alert that is set again.
  if (element(selector).textContent !== text) element(selector).textContent = text;
  element(selector).hidden = !text;
}

async function refresh() {
  const request = ++latestRequest;
  const query = shown ? `?revision=${shown.status.revision}` : "";
  const answer = await ask(`view${query}`, sessionStorage.getItem("token")).catch((error) => error);
  if (request !== latestRequest) return;
  let trouble = "";
  if (answer instanceof Refusal && answer.status === 401) {
    sessionStorage.removeItem("token");
    shown = undefined;
    [element("main").hidden, element("#sign-in").hidden, element("#sign-out").hidden] = [true, false, true];
    element("#user").textContent = "";
    trouble = "Sign in with a token to see this cluster.";
  } else if (answer instanceof Error) {
    const cause = answer instanceof Refusal ? answer.message : "The service does not answer.";
    trouble = shown ? `${cause} This page is as it was at ${shown.time.toLocaleTimeString()}.` : cause;
  } else {
    show(answer);
  }
  complain("#trouble", trouble);
  element("main").classList.toggle("stale", Boolean(trouble));
}

/**
 * Each is made when its dialog opens, so it names the proposal that was on the screen then.
 * @type {Record<string, (status: Status, reports: Reports) => Order>}
 */
const ORDERS = {
  approve: ({ proposal }, { proposal_summary, risks }) => ({
    question: "Run this proposal?",
    effect: proposal_summary.join(" "),
    fields: risks.length ? ["risks"] : [],
    body: () => ({ proposal, accept_risks: risks }),
  }),
  dismiss: ({ proposal }) => ({
    question: "Dismiss this proposal?",
    effect: "No job of its kind is proposed for a day, unless a new fault appears.",
    fields: ["reason"],
    body: (typed) => ({ proposal, reason: typed.get("reason") }),
  }),
  abort: ({ job }) => ({
    question: "Abort the job?",
    effect: "Moves under way are cancelled, and finished ones stay. No job of its kind is proposed for a day, unless a new fault appears.",
    fields: ["reason"],
    body: (typed) => ({ proposal: job?.proposal, reason: typed.get("reason") }),
  }),
  pause: () => ({
    question: "Pause the service?",
    effect: "Moves under way are left to end. No other starts, not even a repair's.",
    fields: ["reason", "duration"],
    body: (typed) => ({ reason: typed.get("reason"), duration: typed.get("duration") }),
  }),
  resume: () => ({ question: "End the pause?", effect: "Jobs may start again at once.", fields: [], body: () => ({}) }),
};

/** @param {string[]} names */
function showFields(names) {
  for (const field of /** @type {NodeListOf<HTMLInputElement>} */ (form.querySelectorAll("[name]"))) {
    field.disabled = !names.includes(field.name) && (field.name !== "token" || sessionStorage.getItem("token") !== null);
    /** @type {HTMLElement} */ (field.closest("label")).hidden = field.disabled;
  }
}

/** @type {(button: HTMLElement, order: Order) => void} */
function confirmOrder(button, { question, effect, fields, body }) {
  const confirm = /** @type {HTMLButtonElement} */ (element("#confirm"));
  form.reset();
  element("#question").textContent = question;
  element("#effect").textContent = effect;
  confirm.textContent = (button.textContent ?? "").replace("…", "");
  complain("#refusal", "");
  showFields(fields);
  form.onsubmit = async (event) => {
    event.preventDefault();
    const typed = new FormData(form);
    const token = String(typed.get("token") ?? sessionStorage.getItem("token")).trim();
    confirm.disabled = true;
    try {
      await (body ? ask(`api/v1/${button.id}`, token, body(typed)) : ask("api/v1/status", token));
      sessionStorage.setItem("token", token);
      dialog.close();
    } catch (error) {
      complain("#refusal", error instanceof Refusal ? error.message : "No answer came, so look at the page before you try again.");
      if (error instanceof Refusal && error.status === 401) showFields([...fields, "token"]);
    }
    confirm.disabled = false;
    await refresh();
  };
  dialog.showModal();
}

for (const [id, order] of Object.entries(ORDERS)) {
  element(`#${id}`).onclick = () => shown && confirmOrder(element(`#${id}`), order(shown.status, shown.reports));
}
element("#sign-in").onclick = () =>
  confirmOrder(element("#sign-in"), { question: "Sign in", effect: "This tab keeps the token until it is closed.", fields: ["token"] });
element("#sign-out").onclick = () => {
  sessionStorage.removeItem("token");
  return refresh();
};
element("#cancel").onclick = () => dialog.close();

async function poll() {
  await refresh();
  setTimeout(poll, POLL_MS);
}
poll();
