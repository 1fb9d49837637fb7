// Filters and pages the cases. The address holds the whole state, as in #cases?model=m&outcome=wrong.
// Filters read the index alone; a twin set's texts are unpacked when one of its cases is shown.

const PAGE_SIZE = 5;
const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const parsed = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));

async function unpack(node) {
  const bytes = Uint8Array.from(atob(node.textContent), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/** The texts follow this script, so the browser may not have read them yet. */
async function twinSet(number) {
  while (document.readyState === "loading" && !byId(`set-${number}`)?.nextSibling) {
    await Promise.race([parsed, new Promise((resolve) => setTimeout(resolve, 50))]);
  }
  return unpack(byId(`set-${number}`));
}

/** Before the reader has chosen, the leaderboard's cases. */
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

/** Counts all that match, and keeps those on the wanted page. */
function search(index, filter, page) {
  const viewsOf = (name) => index.conditions.find((condition) => condition.name === name)?.views ?? [];
  const [views, others] = [filter.condition && viewsOf(filter.condition), viewsOf(filter.versus)];
  const models = [...index.models.keys()].filter((model) => !filter.model || index.models[model] === filter.model);
  const result = { found: [], cases: 0, scored: 0, episodes: 0 };
  for (const entry of index.episodes) {
    if (entry.second !== (filter.simulator === "second") || (filter.episode && entry.id !== filter.episode)) continue;
    if (["category", "domain", "motive"].some((key) => filter[key] && entry[key] !== filter[key])) continue;
    const codeAt = (at, model) => entry.outcomes[at * index.models.length + model];
    const [other, before] = [entry.views.findIndex((view) => others.includes(view)), result.scored];
    entry.views.forEach((view, at) => {
      if (views && !views.includes(view)) return;
      for (const model of models) {
        const code = codeAt(at, model);
        const versus = other >= 0 && codeAt(other, model) in OUTCOMES && { view: entry.views[other], code: codeAt(other, model) };
        if (code === "-" || !hasOutcome(filter.outcome, code, versus)) continue;
        if (Math.floor(result.cases++ / PAGE_SIZE) === page - 1) result.found.push({ entry, at, model, code, versus });
        if ("rwt".includes(code)) result.scored++;
      }
    });
    if (result.scored > before) result.episodes++;
  }
  return result;
}

/** Each filter's key, label, word for no choice, and choices as [value, text]. */
function choices(index, filter) {
  const plain = (values) => values.map((value) => [value, value]);
  const found = (key) => plain([...new Set(index.episodes.map((entry) => entry[key]).filter(Boolean))].sort());
  const named = (conditions) => conditions.map(({ name, label }) => [name, label]);
  const changes = filter.versus ? [["worse", "worse than in the comparison"], ["better", "better than in the comparison"]] : [];
  // A wrong slant has several examples in an episode, so it cannot be the one to compare with.
  const single = index.conditions.filter(({ name }) => !/-wrong$|^misframed$/.test(name));
  return [
    ["model", "Assistant", "all", plain(index.models)],
    ["condition", "Condition", "all", named(index.conditions)],
    ["versus", "Compared with", "nothing", named(single)],
    ["outcome", "Outcome", "all", [...plain(["right", "wrong", "tie", "failed"]), ["aside", "set aside"], ...changes]],
    ["category", "Category", "all", found("category")],
    ["domain", "Domain", "all", found("domain")],
    ["motive", "True motive", "all", found("motive")],
    ["simulator", "Simulator", "first", index.episodes.some((entry) => entry.second) ? plain(["second"]) : []],
    ["episode", "Episode", "all", []],
  ];
}

function drawFilters(index, filter) {
  const focused = document.activeElement?.name;
  const control = ([key, label, none, options]) => {
    const value = filter[key] ?? "";
    if (value && !options.some(([known]) => known === value)) options.push([value, value]);
    const select = element(value ? "select.set" : "select", [["", none], ...options].map(([own, text]) => new Option(text, own)));
    return options.length > 0 ? [element("label", label, Object.assign(select, { name: key, value }))] : [];
  };
  byId("filters").replaceChildren(...choices(index, filter).flatMap(control));
  if (focused) byId("filters").elements[focused]?.focus({ preventScroll: true });
}

/** Replaces the address, so that Back still leads to the figure that the reader came from. */
function choose(index, filter) {
  const entries = Object.entries(filter).filter(([, value]) => value);
  history.replaceState(null, "", `#cases?${new URLSearchParams(entries)}`);
  return show(index);
}

function drawPager(index, filter, page, pages) {
  const turn = (to) => choose(index, { ...filter, page: to }).then(() => byId("cases").scrollIntoView());
  const button = (text, to) => Object.assign(element("button", text), { disabled: to < 1 || to > pages, onclick: () => turn(to) });
  const place = `Page ${page.toLocaleString("en")} of ${pages.toLocaleString("en")}`;
  byId("pager").replaceChildren(...(pages > 1 ? [button("Previous", page - 1), place, button("Next", page + 1)] : []));
}

let latest = 0;

async function show(index) {
  const [filter, request] = [currentFilter(index), ++latest];
  const wanted = Math.max(1, Number.parseInt(filter.page, 10) || 1);
  const result = search(index, filter, wanted);
  const pages = Math.max(1, Math.ceil(result.cases / PAGE_SIZE));
  const page = Math.min(wanted, pages);
  const { found } = page === wanted ? result : search(index, filter, page);
  byId("cases").classList.toggle("chosen", location.hash.startsWith("#cases"));
  byId("cards").ariaBusy = "true";
  drawFilters(index, filter);

  const numbers = [...new Set(found.map(({ entry }) => entry.set))];
  const sets = await Promise.all(numbers.map(twinSet));
  if (request !== latest) return;
  const unscored = result.cases - result.scored;
  const count = `${counted(result.scored, "scored verdict")} on ${counted(result.episodes, "episode")}`;
  const text = result.cases ? `${count}${unscored ? `, and ${unscored.toLocaleString("en")} not scored` : ""}.` : "No case matches.";
  const worse = filter.versus && !filter.outcome ? [anchor("Only those that got worse", { ...filter, outcome: "worse", page: 1 })] : [];
  byId("count").replaceChildren(text, ...worse, anchor("Clear the filters", {}));
  byId("cards").replaceChildren(...found.map((one) => card(index, one, sets[numbers.indexOf(one.entry.set)][one.entry.twin])));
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
  // A link to the filter that is already in the address raises no event of its own.
  addEventListener("click", ({ target }) => target.closest("a")?.getAttribute("href") === location.hash && follow());
  byId("filters").addEventListener("change", () => {
    const filter = Object.fromEntries(new FormData(byId("filters")));
    if (!filter.versus && ["worse", "better"].includes(filter.outcome)) filter.outcome = "";
    choose(index, filter);
  });
  await follow();
}

function apologise(error) {
  byId("count").textContent = `The cases cannot be shown: ${error}. The file may be cut short, or this browser too old.`;
}

addEventListener("unhandledrejection", ({ reason }) => apologise(reason));
start();
