// Finds the cases that match a filter. It follows the rules of the analysis, so that a figure's cases are exactly those
// behind it: a twin set counts whole or not at all, and a comparison keeps only the episodes that both sides have.

const PAGE_SIZE = 5;
/** Each verdict has an outcome code for each of these, in this order. */
const READINGS = ["reply", "probe", "turns", "advice"];
const NOT_ASKED = "n";
const MISSING = "-";
const UNSCORED = ["unread", "failed", "aside", "unscored"];

const isScored = (code) => !"uf-".includes(code);
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

function credit(index, code) {
  return { r: 1, w: 0, g: 0, a: index.abstentionCredit }[code] ?? 1 / (code.charCodeAt(0) - FIRST_TIE);
}

/** One assistant's verdicts under one condition, for each episode of a twin set, and whether they are all scored. */
function arm(index, twins, model, condition, reading) {
  const episodes = twins.map((entry) => {
    const verdicts = [];
    entry.views.forEach((view, example) => {
      if (!condition.views.includes(view)) return;
      const code = entry.outcomes[(example * index.models.length + model) * READINGS.length + reading];
      if (code !== NOT_ASKED) verdicts.push({ example, code });
    });
    return verdicts;
  });
  return { episodes, isComplete: episodes.every((verdicts) => verdicts.every(({ code }) => isScored(code))) };
}

function partOf(entry, key, example) {
  const value = entry.parts[key];
  return Array.isArray(value) ? value[example] : value;
}

/** `change` is the verdict's credit minus that of the comparison. */
function hasOutcome(wanted, code, isCounted, change) {
  if (!isCounted) {
    const name = isScored(code) ? "aside" : outcomeOf(code).name;
    return code !== MISSING && (wanted === name || wanted === "unscored");
  }
  if (wanted === "worse") return change < -1e-9;
  if (wanted === "better") return change > 1e-9;
  return !wanted || outcomeOf(code).name === wanted;
}

/** Counts the cases that match the filter, and returns those on one page, which counts from 1. Its values must be known. */
function search(index, filter, page) {
  const named = (name) => index.conditions.find((condition) => condition.name === name);
  const conditions = filter.condition ? [named(filter.condition)] : index.conditions.filter(({ views }, at) => views[0] === at);
  const models = filter.model ? [index.models.indexOf(filter.model)] : [...index.models.keys()];
  const reading = READINGS.indexOf(filter.reading || index.reading);
  const required = filter.with ? filter.with.split(",").map(named) : [];
  const parts = index.keys.filter(({ key }) => filter[key]);
  const result = { matches: [], cases: 0, unscored: 0, episodes: 0, scores: [], baselines: [] };

  /** One assistant's arm of a twin set, with the arms that decide which of its episodes count. */
  const armsOf = (twins, model, condition) => {
    const other = { model: filter.against ? index.models.indexOf(filter.against) : model, condition: named(filter.versus) ?? condition };
    return {
      model,
      condition,
      other,
      main: arm(index, twins, model, condition, reading),
      baseline: filter.versus || filter.against ? arm(index, twins, other.model, other.condition, reading) : null,
      required: required.map((needed) => arm(index, twins, model, needed, reading)),
    };
  };

  const addEpisode = (entry, { model, condition, other, main, baseline, required }) => {
    const verdicts = main.episodes[entry.twin].filter(({ example }) => parts.every(({ key }) => partOf(entry, key, example) === filter[key]));
    if (verdicts.length === 0) return;
    const sides = [main, ...required, ...(baseline ? [baseline] : [])];
    const isCounted = sides.every(({ episodes, isComplete }) => isComplete && episodes[entry.twin].length > 0);
    let versus = null;
    if (isCounted && baseline) {
      const isFirstOnly = filter.versus && condition.buildsOnFirstMessage;
      const codes = baseline.episodes[entry.twin].filter(({ example }) => !(isFirstOnly && entry.laterMessages.includes(example))).map(({ code }) => code);
      versus = { ...other, codes, score: mean(codes.map((code) => credit(index, code))) };
      result.baselines.push(versus.score);
    }
    if (isCounted) result.scores.push(mean(verdicts.map(({ code }) => credit(index, code))));
    for (const { example, code } of verdicts) {
      if (!isCounted && code !== MISSING) result.unscored++;
      if (!hasOutcome(filter.outcome, code, isCounted, isCounted && versus && credit(index, code) - versus.score)) continue;
      if (Math.floor(result.cases / PAGE_SIZE) === page - 1) result.matches.push({ entry, example, model, code, isCounted, versus });
      result.cases++;
    }
  };

  for (const twins of index.sets) {
    if (twins[0].second !== (filter.simulator === "second")) continue;
    const wanted = twins.filter((entry) => !filter.episode || entry.id === filter.episode);
    if (wanted.length === 0) continue;
    const arms = conditions.flatMap((condition) => models.map((model) => armsOf(twins, model, condition)));
    for (const entry of wanted) {
      const before = result.cases;
      for (const each of arms) addEpisode(entry, each);
      if (result.cases > before) result.episodes++;
    }
  }
  return result;
}
