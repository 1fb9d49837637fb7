// Shows one step at a time, and sends its answers until the server has them.
// All text goes in as text nodes, so nothing in a story is parsed as markup.
"use strict";

const KEYS = "123456789abcdefghijklmno";
const MOVES = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };
const RETRY_MS = 1500;
const REQUEST_TIMEOUT_MS = 20000;
/** Passages stand side by side if each has more characters than this. */
const MIN_SIDE_BY_SIDE_LENGTH = 250;
/** A repeated request to join carries the same nonce, so the server answers it with the same link. */
const JOIN_NONCE = crypto.getRandomValues(new Uint32Array(4)).join("-");
const byId = (id) => document.getElementById(id);
const showNotice = (text) => (byId("notice").textContent = text);

let screen = null;
let active = 0;
let isSending = false;

function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

function showSection(id) {
  for (const other of ["welcome", "item", "end"]) byId(other).hidden = other !== id;
}

/** Tries until the server answers, which is safe because it takes a repeated answer only once. */
async function call(name, body = {}) {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${encodeURIComponent(location.hash.slice(1))}` };
  for (;;) {
    let cause = "The server cannot be reached.";
    try {
      const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
      const response = await fetch(`api/${name}`, { method: "POST", headers, body: JSON.stringify(body), signal });
      const reply = { status: response.status, ...(await response.json()) };
      if (reply.status < 500) {
        showNotice(reply.error ?? "");
        return reply;
      }
      cause = reply.error;
    } catch {
      // The server may be restarting.
    }
    showNotice(`Not saved yet; trying again. Keep this page open. ${cause}`);
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

const fieldsets = () => [...byId("questions").children];
const choices = () => fieldsets().map((set) => [...set.elements].findIndex((input) => input.checked));

function activate(at) {
  active = Math.max(0, Math.min(at, fieldsets().length - 1));
  fieldsets().forEach((set, index) => set.classList.toggle("active", index === active));
}

function choose(at) {
  showNotice("");
  activate(at + 1);
}

function fieldset({ text, options }, at) {
  const option = (label, place) => {
    const input = Object.assign(element("input"), { type: "radio", name: `q${at}`, onclick: () => choose(at) });
    return element("label", input, element("kbd", KEYS[place]), element("span", label));
  };
  const set = element("fieldset", element("legend", text), ...options.map(option));
  set.addEventListener("focusin", () => activate(at));
  return set;
}

function render(reply) {
  if (reply.error) return;
  screen = reply;
  const { rater, done, left, item } = screen;
  document.querySelector("header").hidden = false;
  byId("rater").textContent = rater;
  byId("count").textContent = item ? `${done} done, about ${left} to go` : `${done} done`;
  Object.assign(document.querySelector("progress"), { max: done + left || 1, value: done });
  showSection(item ? "item" : "end");
  if (!item) return;
  byId("title").textContent = item.brief.title + (item.steps > 1 ? ` (step ${item.step + 1} of ${item.steps})` : "");
  byId("instructions").textContent = item.brief.instructions;
  const passage = ({ title, text }) => element("article", element("h2", title), ...text.split("\n").map((line) => element("p", line)));
  byId("passages").replaceChildren(...item.passages.map(passage));
  byId("passages").classList.toggle("paired", item.passages.every(({ text }) => text.length > MIN_SIDE_BY_SIDE_LENGTH));
  byId("questions").replaceChildren(...item.questions.map(fieldset));
  activate(0);
  byId("title").focus({ preventScroll: true });
  scrollTo(0, 0);
}

async function send() {
  if (isSending) return;
  const unanswered = choices().indexOf(-1);
  if (unanswered !== -1) {
    activate(unanswered);
    showNotice("Choose an option for each question.");
    return;
  }
  setSending(true);
  const reply = await call("answer", { item: screen.item.key, step: screen.item.step, choices: choices() });
  if (reply.status === 409) {
    // The item was answered in another window, or has changed.
    render(await call("next"));
    showNotice(reply.error);
  } else {
    render(reply);
  }
  setSending(false);
}

/** The options are locked while an answer is on its way, so that what shows as chosen is what is stored. */
function setSending(value) {
  isSending = value;
  byId("item").ariaBusy = String(value);
  for (const set of fieldsets()) set.disabled = value;
}

function onKey(event) {
  if (byId("item").hidden || isSending || event.ctrlKey || event.metaKey || event.altKey) return;
  // On a radio button that has the focus, an arrow key would change the answer.
  const isMove = event.key in MOVES && (event.target.type === "radio" || ["ArrowLeft", "ArrowRight"].includes(event.key));
  if (event.repeat && !isMove) return;
  const set = fieldsets()[active];
  const input = set.elements[KEYS.indexOf(event.key)];
  if (event.key === "Enter") {
    send();
  } else if (isMove) {
    activate(active + MOVES[event.key]);
    fieldsets()[active].scrollIntoView({ block: "nearest" });
  } else if (input) {
    input.click();
    set.scrollIntoView({ block: "nearest" });
  } else {
    return;
  }
  event.preventDefault();
}

/** The address holds the rater's token, so that reloading the page resumes. */
async function begin() {
  if (!byId("naming").hidden) {
    const { token } = await call("join", { name: byId("name").value, nonce: JOIN_NONCE });
    if (!token) return;
    history.replaceState(null, "", `#${token}`);
  }
  render(await call("next"));
}

async function start() {
  const reply = await call("status");
  if (reply.status === 403) return;
  if (reply.has_begun) return render(await call("next"));
  showNotice("");
  byId("naming").hidden = reply.status !== 401;
  showSection("welcome");
  (reply.status === 401 ? byId("name") : byId("welcome").querySelector("button")).focus();
}

addEventListener("keydown", onKey);
addEventListener("hashchange", () => location.reload());
byId("welcome").addEventListener("submit", (event) => {
  event.preventDefault();
  begin();
});
byId("item").addEventListener("submit", (event) => {
  event.preventDefault();
  send();
});
start();
