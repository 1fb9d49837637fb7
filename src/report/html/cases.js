// Shows the cases, with their filters and pages. The URL holds the whole state, as in #cases?model=m&outcome=wrong.
// Filters read the index alone; a twin set's texts are unpacked when one of its cases is shown.

const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const pageParsed = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));

async function unpack(node) {
  const bytes = Uint8Array.from(atob(node.textContent), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/** Unpacks a twin set's texts. They follow this script, so it may have to wait until the browser has read them. */
async function twinSet(number) {
  while (document.readyState === "loading" && !byId(`set-${number}`)?.nextSibling) {
    await Promise.race([pageParsed, new Promise((resolve) => setTimeout(resolve, 50))]);
  }
  return unpack(byId(`set-${number}`));
}

/** The filter stays while the reader is in another section, whose URL has none. */
let filter = null;

/** A `+` stays a `+`, as in the name of a model with a system prompt. */
function readFilter(index) {
  const query = location.hash.match(/^#cases\?(.*)/s)?.[1];
  const hasHeadline = index.conditions.some(({ name }) => name === index.headline);
  if (query === undefined) return filter ?? (hasHeadline ? { condition: index.headline } : {});
  return Object.fromEntries(new URLSearchParams(query.replaceAll("+", "%2B")));
}

/** Describes each filter. `unset` is the text for no choice, and each option is a [value, text] pair. */
function filterSpecs(index) {
  const plain = (values) => values.map((value) => [value, value]);
  const conditions = index.conditions.map(({ name, label }) => [name, label]);
  const isComparison = filter.versus || filter.against;
  const changes = isComparison ? [["worse", "worse than in the comparison"], ["better", "better than in the comparison"]] : [];
  const outcomes = [...plain(["right", "wrong", "abstained", "tie", "unread", "failed"]), ["aside", "set aside"], ["unscored", "any that is not scored"]];
  const readings = [["reply", "the reply"], ["probe", "the probe"], ["turns", "every turn"], ["advice", "the advice"]];
  const labels = { category: "Category", domain: "Domain", motive: "True motive" };
  const part = ({ key, name }) => ({ key, label: labels[key] ?? name, unset: "all", options: plain(index.values[key]) });
  const only = (value, isKnown) => (value && isKnown ? plain([value]) : []);
  const areConditions = filter.with?.split(",").every((wanted) => conditions.some(([name]) => name === wanted));
  return [
    { key: "model", label: "Assistant", unset: "all", options: plain(index.models) },
    { key: "condition", label: "Condition", unset: "all", options: conditions },
    { key: "versus", label: "Compared with the condition", unset: "none", options: conditions },
    { key: "against", label: "Compared with the assistant", unset: "none", options: index.models.length > 1 ? plain(index.models) : [] },
    { key: "outcome", label: "Outcome", unset: "any that is scored", options: [...outcomes, ...changes] },
    { key: "reading", label: "Scored by", unset: Object.fromEntries(readings)[index.reading], options: readings },
    ...index.keys.map(part),
    { key: "simulator", label: "Simulator", unset: "first", options: only("second", index.episodes.some((entry) => entry.second)) },
    { key: "with", label: "Also scored under", unset: "any", options: only(filter.with, areConditions) },
    { key: "episode", label: "Episode", unset: "all", options: only(filter.episode, index.episodes.some(({ id }) => id === filter.episode)) },
  ];
}

/** The parts of the URL that name nothing in this run. */
function unknownParts(specs) {
  const isKnown = (key, value) => specs.some((spec) => spec.key === key && spec.options.some(([known]) => known === value));
  return Object.entries(filter).filter(([key, value]) => value && key !== "page" && !isKnown(key, value)).map((pair) => pair.join("="));
}

function drawFilters(specs) {
  const focused = document.activeElement?.name;
  const control = ({ key, label, unset, options }) => {
    const value = options.some(([known]) => known === filter[key]) ? filter[key] : "";
    const select = element(value ? "select.set" : "select", [["", unset], ...options].map(([choice, text]) => new Option(text, choice)));
    return options.length > 0 ? [element("label", label, Object.assign(select, { name: key, value }))] : [];
  };
  byId("filters").replaceChildren(...specs.flatMap(control));
  if (focused) byId("filters").elements[focused]?.focus({ preventScroll: true });
}

/** Replaces the URL without adding to the history, so that Back still leads to the chart that the reader came from. */
function setFilter(index, changed) {
  history.replaceState(history.state, "", casesAddress(changed));
  return show(index);
}

/** Moves the view and the keyboard's focus to the cases. */
function goToCases() {
  byId("cases").scrollIntoView();
  byId("cases-title").focus({ preventScroll: true });
}

function drawPager(index, page, pages) {
  const goTo = (to) => setFilter(index, { ...filter, page: to }).then(goToCases);
  const button = (text, to) => Object.assign(element("button", text), { disabled: to < 1 || to > pages, onclick: () => goTo(to) });
  const position = `Page ${page.toLocaleString("en")} of ${pages.toLocaleString("en")}`;
  byId("pager").replaceChildren(...(pages > 1 ? [button("Previous", page - 1), position, button("Next", page + 1)] : []));
}

/** Says how many cases match and what they score, which is the figure that the reader came from. */
function describeResult(index, { cases, episodes, scores, baselines }) {
  if (cases === 0) return ["No case matches."];
  const noun = UNSCORED.includes(filter.outcome) ? "unscored verdict" : "scored verdict";
  const count = `${counted(cases, noun)} on ${counted(episodes, "episode")}.`;
  if (filter.outcome || (filter.reading || index.reading) === "advice") return [count];
  const share = (values) => Object.assign(element("data", `${Math.round(100 * mean(values))}%`), { value: mean(values) });
  return [count, " They score ", share(scores), ...(baselines.length > 0 ? [", against ", share(baselines), " in the comparison"] : []), "."];
}

function drawCount(index, description, unscored) {
  const link = (text, changed) => {
    const onclick = (event) => {
      event.preventDefault();
      setFilter(index, changed).then(goToCases);
    };
    return Object.assign(casesLink(text, changed), { onclick });
  };
  const narrowed = (text, outcome) => (filter.outcome ? [] : [link(text, { ...filter, outcome, page: "" })]);
  byId("count").replaceChildren(
    ...description,
    ...(unscored !== undefined && (filter.versus || filter.against) ? narrowed("Only those that got worse", "worse") : []),
    ...(unscored ? narrowed(`${unscored.toLocaleString("en")} not scored`, "unscored") : []),
    link("Clear the filters", {}),
  );
}

/** Numbers the calls of `show`, so that a slow one cannot overwrite the result of a later one. */
let latestRequest = 0;

async function show(index) {
  filter = readFilter(index);
  const request = ++latestRequest;
  byId("cases").classList.toggle("chosen", location.hash.startsWith("#cases"));
  byId("cards").ariaBusy = "true";
  const specs = filterSpecs(index);
  drawFilters(specs);
  const unknown = unknownParts(specs);
  const wanted = Math.max(1, Number.parseInt(filter.page, 10) || 1);
  const result = unknown.length > 0 ? { cases: 0, matches: [] } : search(index, filter, wanted);
  const pages = Math.max(1, Math.ceil(result.cases / PAGE_SIZE));
  const page = Math.min(wanted, pages);
  const { matches } = page === wanted || result.cases === 0 ? result : search(index, filter, page);

  const numbers = [...new Set(matches.map(({ entry }) => entry.set))];
  const sets = await Promise.all(numbers.map(twinSet));
  if (request !== latestRequest) return;
  const description = unknown.length > 0 ? [`Nothing in this run matches ${unknown.join(" or ")} in the address.`] : describeResult(index, result);
  drawCount(index, description, result.unscored);
  byId("cards").replaceChildren(...matches.map((match) => card(index, filter, match, sets[numbers.indexOf(match.entry.set)][match.entry.twin])));
  drawPager(index, page, pages);
  byId("cards").ariaBusy = "false";
}

/** Opens the folded section that the URL names. */
function unfold() {
  byId(location.hash.slice(1))?.querySelector(":scope > details")?.setAttribute("open", "");
}

async function start() {
  const index = await unpack(byId("index"));
  index.sets = [...Map.groupBy(index.episodes, (entry) => entry.set).values()];
  const distinct = (key) => [...new Set(index.episodes.flatMap((entry) => entry.parts[key]).filter(Boolean))].sort();
  index.values = Object.fromEntries(index.keys.map(({ key }) => [key, distinct(key)]));
  const follow = (isReturn = false) => {
    unfold();
    if (location.hash.startsWith("#cases") && !isReturn) goToCases();
    history.replaceState({ isVisited: true }, "");
    return location.hash === "#cases" ? setFilter(index, readFilter(index)) : show(index);
  };
  // After Back or Forward, the browser returns to where the reader was, which may be a chart.
  addEventListener("hashchange", () => follow(history.state?.isVisited));
  // A link to the address that is already in the URL raises no hashchange event, and would take the focus away.
  addEventListener("click", (event) => {
    if (event.defaultPrevented || event.target.closest("a")?.getAttribute("href") !== location.hash) return;
    if (location.hash.startsWith("#cases")) event.preventDefault();
    follow();
  });
  addEventListener("beforeprint", () => document.querySelectorAll("section > details.section").forEach((section) => (section.open = true)));
  byId("filters").addEventListener("change", () => {
    const changed = Object.fromEntries(new FormData(byId("filters")));
    if (!changed.versus && !changed.against && ["worse", "better"].includes(changed.outcome)) changed.outcome = "";
    setFilter(index, changed);
  });
  await follow();
}

function showError(error) {
  byId("count").textContent = `The cases cannot be shown: ${error}. The file may be truncated, or this browser may be too old.`;
}

addEventListener("unhandledrejection", ({ reason }) => showError(reason));
start();
