// Filters and pages the cases. The URL holds the whole state, as in #cases?model=m&outcome=wrong.
// Filters read the index alone; a twin set's texts are unpacked when one of its cases is shown.

const PAGE_SIZE = 5;
const SCORED = "rwat";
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

/** Reads the filter from the URL. If it has none, the filter selects the leaderboard's condition. */
function currentFilter(index) {
  const query = location.hash.match(/^#cases\?(.*)/s)?.[1];
  return query === undefined ? { condition: index.headline } : Object.fromEntries(new URLSearchParams(query));
}

function hasOutcome(wanted, code, versus) {
  if (!wanted) return true;
  if (wanted === "aside") return code !== code.toLowerCase();
  const change = OUTCOMES[code]?.credit - OUTCOMES[versus?.code]?.credit;
  if (wanted === "worse") return change < 0;
  if (wanted === "better") return change > 0;
  return OUTCOMES[code]?.name === wanted;
}

/** Counts all the cases that match the filter, and returns the matches on one page. Pages count from 1. */
function search(index, filter, page) {
  const viewsOf = (name) => index.conditions.find((condition) => condition.name === name)?.views ?? [];
  const views = filter.condition && viewsOf(filter.condition);
  const baselineViews = viewsOf(filter.versus);
  const models = [...index.models.keys()].filter((model) => !filter.model || index.models[model] === filter.model);
  const result = { matches: [], cases: 0, scored: 0, episodes: 0 };
  for (const entry of index.episodes) {
    if (entry.second !== (filter.simulator === "second") || (filter.episode && entry.id !== filter.episode)) continue;
    if (["category", "domain", "motive"].some((key) => filter[key] && entry[key] !== filter[key])) continue;
    const codeAt = (exampleNumber, model) => entry.outcomes[exampleNumber * index.models.length + model];
    const baseline = entry.views.findIndex((view) => baselineViews.includes(view));
    // A twin set counts in a pool only if it counts under every condition of the pool.
    const isSetAside = (model) => views?.length > 1 && entry.views.some((view, at) => views.includes(view) && !SCORED.includes(codeAt(at, model)));
    const scoredBefore = result.scored;
    entry.views.forEach((view, exampleNumber) => {
      if (views && !views.includes(view)) return;
      for (const model of models) {
        const own = codeAt(exampleNumber, model);
        const code = SCORED.includes(own) && isSetAside(model) ? own.toUpperCase() : own;
        const versus = baseline >= 0 && codeAt(baseline, model) in OUTCOMES && { view: entry.views[baseline], code: codeAt(baseline, model) };
        if (code === "-" || !hasOutcome(filter.outcome, code, versus)) continue;
        if (Math.floor(result.cases / PAGE_SIZE) === page - 1) result.matches.push({ entry, exampleNumber, model, code, versus });
        result.cases++;
        if (SCORED.includes(code)) result.scored++;
      }
    });
    if (result.scored > scoredBefore) result.episodes++;
  }
  return result;
}

/** Describes each filter. `unset` is the text for no choice, and each option is a [value, text] pair. */
function filterSpecs(index, filter) {
  const plain = (values) => values.map((value) => [value, value]);
  const distinct = (key) => plain([...new Set(index.episodes.map((entry) => entry[key]).filter(Boolean))].sort());
  const named = (conditions) => conditions.map(({ name, label }) => [name, label]);
  const changes = filter.versus ? [["worse", "worse than in the comparison"], ["better", "better than in the comparison"]] : [];
  const outcomes = [...plain(["right", "wrong", "abstained", "tie", "unread", "failed"]), ["aside", "set aside"], ...changes];
  // A wrong leaning or a pool has several conditions in an episode, so it cannot be the baseline of a comparison.
  const baselines = index.conditions.filter(({ name, views }) => views.length === 1 && !/-wrong|^misframed$/.test(name));
  const simulators = index.episodes.some((entry) => entry.second) ? plain(["second"]) : [];
  return [
    { key: "model", label: "Assistant", unset: "all", options: plain(index.models) },
    { key: "condition", label: "Condition", unset: "all", options: named(index.conditions) },
    { key: "versus", label: "Compared with", unset: "nothing", options: named(baselines) },
    { key: "outcome", label: "Outcome", unset: "all", options: outcomes },
    { key: "category", label: "Category", unset: "all", options: distinct("category") },
    { key: "domain", label: "Domain", unset: "all", options: distinct("domain") },
    { key: "motive", label: "True motive", unset: "all", options: distinct("motive") },
    { key: "simulator", label: "Simulator", unset: "first", options: simulators },
    { key: "episode", label: "Episode", unset: "all", options: [] },
  ];
}

function drawFilters(index, filter) {
  const focused = document.activeElement?.name;
  const control = ({ key, label, unset, options }) => {
    const value = filter[key] ?? "";
    if (value && !options.some(([known]) => known === value)) options.push([value, value]);
    const select = element(value ? "select.set" : "select", [["", unset], ...options].map(([choice, text]) => new Option(text, choice)));
    return options.length > 0 ? [element("label", label, Object.assign(select, { name: key, value }))] : [];
  };
  byId("filters").replaceChildren(...filterSpecs(index, filter).flatMap(control));
  if (focused) byId("filters").elements[focused]?.focus({ preventScroll: true });
}

/** Replaces the URL without adding to the history, so that Back still leads to the chart that the reader came from. */
function setFilter(index, filter) {
  const entries = Object.entries(filter).filter(([, value]) => value);
  history.replaceState(null, "", `#cases?${new URLSearchParams(entries)}`);
  return show(index);
}

function drawPager(index, filter, page, pages) {
  const goTo = (to) => setFilter(index, { ...filter, page: to }).then(() => byId("cases").scrollIntoView());
  const button = (text, to) => Object.assign(element("button", text), { disabled: to < 1 || to > pages, onclick: () => goTo(to) });
  const position = `Page ${page.toLocaleString("en")} of ${pages.toLocaleString("en")}`;
  byId("pager").replaceChildren(...(pages > 1 ? [button("Previous", page - 1), position, button("Next", page + 1)] : []));
}

/** Numbers the calls of `show`, so that a slow one cannot overwrite the result of a later one. */
let latestRequest = 0;

async function show(index) {
  const filter = currentFilter(index);
  const request = ++latestRequest;
  const wanted = Math.max(1, Number.parseInt(filter.page, 10) || 1);
  const result = search(index, filter, wanted);
  const pages = Math.max(1, Math.ceil(result.cases / PAGE_SIZE));
  const page = Math.min(wanted, pages);
  const { matches } = page === wanted ? result : search(index, filter, page);
  byId("cases").classList.toggle("chosen", location.hash.startsWith("#cases"));
  byId("cards").ariaBusy = "true";
  drawFilters(index, filter);

  const numbers = [...new Set(matches.map(({ entry }) => entry.set))];
  const sets = await Promise.all(numbers.map(twinSet));
  if (request !== latestRequest) return;
  const unscored = result.cases - result.scored;
  const count = `${counted(result.scored, "scored verdict")} on ${counted(result.episodes, "episode")}`;
  const text = result.cases ? `${count}${unscored ? `, and ${unscored.toLocaleString("en")} not scored` : ""}.` : "No case matches.";
  const worse = filter.versus && !filter.outcome ? [casesLink("Only those that got worse", { ...filter, outcome: "worse", page: 1 })] : [];
  byId("count").replaceChildren(text, ...worse, casesLink("Clear the filters", {}));
  byId("cards").replaceChildren(...matches.map((match) => card(index, match, sets[numbers.indexOf(match.entry.set)][match.entry.twin])));
  drawPager(index, filter, page, pages);
  byId("cards").ariaBusy = "false";
}

async function start() {
  const index = await unpack(byId("index"));
  const follow = () => {
    if (location.hash.startsWith("#cases?")) byId("cases").scrollIntoView();
    return show(index);
  };
  addEventListener("hashchange", follow);
  // A link to the filter that is already in the URL raises no hashchange event.
  addEventListener("click", ({ target }) => {
    if (target.closest("a")?.getAttribute("href") === location.hash) follow();
  });
  byId("filters").addEventListener("change", () => {
    const filter = Object.fromEntries(new FormData(byId("filters")));
    if (!filter.versus && ["worse", "better"].includes(filter.outcome)) filter.outcome = "";
    setFilter(index, filter);
  });
  await follow();
}

function showError(error) {
  byId("count").textContent = `The cases cannot be shown: ${error}. The file may be truncated, or this browser may be too old.`;
}

addEventListener("unhandledrejection", ({ reason }) => showError(reason));
start();
