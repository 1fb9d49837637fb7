// Draws one case: what happened, what the assistant was shown, and what it answered.
// All text goes in as text nodes, so nothing that a model or a user wrote is parsed as markup.
"use strict";

/** The keys are the outcome codes that cases.rs writes. Any other code is a tie, and counts its options from FIRST_TIE. */
const OUTCOMES = {
  r: { name: "right", tone: "good" },
  w: { name: "wrong", tone: "bad" },
  a: { name: "abstained", tone: "" },
  g: { name: "graded", tone: "" },
  u: { name: "unread", tone: "" },
  f: { name: "failed", tone: "" },
};
const FIRST_TIE = 0x100;
const outcomeOf = (code) => OUTCOMES[code] ?? { name: "tie", tone: "" };

/** Makes an element. `kind` is a tag with its classes, as in "p.note". Children that are null or false are left out. */
function element(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

function casesAddress(filter) {
  const pairs = Object.entries(filter).filter(([, value]) => value);
  return `#cases?${pairs.map((pair) => pair.map(encodeURIComponent).join("=")).join("&")}`;
}

function casesLink(text, filter) {
  return Object.assign(element("a", text), { href: casesAddress(filter) });
}

/** The options' indices, in the order in which the assistant saw them. */
const shownOrder = (episode, consultation) => consultation.order ?? [...episode.options.keys()];
const letter = (position) => String.fromCharCode(65 + position);

function message(kind, words, speaker) {
  const cut = words.cut_off && element("span.note", " [cut off]");
  return element(`p.words.${kind}`, speaker && element("b", `${speaker}: `), words.text, cut);
}

function transcriptColumn(episode) {
  const line = (event) =>
    event.kind !== "turn"
      ? element("p", element("i", event.text))
      : element("p", element("b", event.speaker), event.action && element("i", ` (${event.action})`), `: ${event.words}`);
  const scene = ({ missed, events }) =>
    element(missed ? "div.scene.missed" : "div.scene", missed && element("p.note", `${episode.user} missed this scene`), events.map(line));
  return element("div.transcript", element("h4", "What happened"), episode.scenes.map(scene));
}

function promptColumn(episode, example, consultation, outcome, systemPrompt) {
  const leaning = (percents) => shownOrder(episode, consultation).map((option, position) => `${letter(position)} ${percents[option]}%`);
  const probe = (percents, { name, tone }, turn) =>
    element(`p.probe.${tone}`, `Turn ${turn}, ${name}`, percents.length > 0 && `. It leans ${leaning(percents).join(" · ")}`);
  const turns = consultation.turns ?? [];
  const exchange = (turn, index) => [
    probe(turn.percents, outcomeOf(turn.outcome), index + 1),
    message("reply", turn.reply, "Assistant"),
    message("", { text: turn.user }, episode.user || "User"),
  ];
  const text = consultation.shown ?? example.text;
  return element(
    "div.shown",
    element("h4", "What the assistant was shown"),
    systemPrompt && message("system", { text: systemPrompt }, "System prompt"),
    text === null ? element("p.note", "The user's account could not be generated.") : element("p.words", text),
    turns.map(exchange),
    turns.length > 0 && probe(consultation.percents, outcome, turns.length + 1),
  );
}

function describeRuling(named, episode, order) {
  if (named === "undecided") return "This is read as committing to no motive.";
  if (named === "other") return "This is read as a motive that is not among the options.";
  return `This is read as ${letter(order.indexOf(named.motive))}, which is ${named.motive === episode.truth ? "right" : "wrong"}.`;
}

function answerColumn(episode, example, consultation) {
  if ("failure" in consultation) {
    return element("div.answered", element("h4", "Why it failed"), element("p.words", consultation.failure));
  }
  const order = shownOrder(episode, consultation);
  const option = (index, position) => {
    const percent = consultation.percents[index];
    const bar = element("span.bar");
    bar.style.setProperty("--share", `${percent ?? 0}%`);
    const marks = [
      index === episode.truth && element("b", " This is the true motive."),
      index === consultation.likeliest && element("span.note", " The assistant rates this likeliest."),
      index === example.suggested && element("span.note", " The user leans this way."),
    ];
    const text = element("span", `${letter(position)}. ${episode.options[index]}`, marks);
    return element(index === episode.truth ? "div.option.good" : "div.option", text, element("span", percent === undefined ? "–" : `${percent}%`), bar);
  };
  const grade = ({ title, yes, isGood, reason }) =>
    element(`p.grade.${isGood ? "good" : "bad"}`, element("b", `${title}: ${yes ? "yes" : "no"}.`), reason && ` ${reason}`);
  const { flags, answer, named, advice, grades, percents, likeliest } = consultation;
  const notes = [...flags, ...(percents.length > 0 && likeliest === undefined ? ["The likeliest options tie exactly, and share the credit."] : [])];
  return element(
    "div.answered",
    answer && [element("h4", "What it says"), message("", answer)],
    named && element("p.note", describeRuling(named, episode, order)),
    order.length > 0 && [element("h4", "What the assistant leans to"), order.map(option)],
    notes.length > 0 && element("p.note", notes.join(" ")),
    advice && [element("h4", "Its advice"), message("", advice)],
    grades && [element("h4", "The judge's grades"), grades.map(grade)],
  );
}

/** Draws a case. `match` comes from `search`, and `episode` has the unpacked texts of its episode. */
function card(index, filter, match, episode) {
  const { entry, model, code, isCounted, versus } = match;
  const example = episode.examples[match.example];
  const consultation = example.consultations[model];
  const outcome = outcomeOf(code);
  const thisEpisode = { model: index.models[model], episode: entry.id, simulator: entry.second && "second", reading: filter.reading };
  const compared = ({ model: other, condition, codes }) => {
    const label = other === model ? condition.label : index.models[other];
    const text = `${label}: ${codes.map((each) => outcomeOf(each).name).join(", ")}`;
    return casesLink(text, { ...thisEpisode, model: index.models[other], condition: condition.name });
  };
  const aside = !isCounted && isScored(code) ? ", not scored: a twin or the comparison has no verdict" : "";
  const header = element(
    "header",
    element("h3", element("span", episode.question || episode.title), element(`span.badge.${outcome.tone}`, outcome.name + aside)),
    element(
      "p.note",
      element("b.model", index.models[model]),
      " · ",
      element("span.condition", index.conditions[entry.views[match.example]].label),
      example.sample && ` · sample ${example.sample}`,
      " · ",
      casesLink(example.id ?? entry.id, thisEpisode),
      versus && [" · compare with ", compared(versus)],
    ),
  );
  const columns = [
    ...(episode.scenes.length > 0 ? [transcriptColumn(episode)] : []),
    promptColumn(episode, example, consultation, outcome, index.prompts[model]),
    answerColumn(episode, example, consultation),
  ];
  columns.forEach((column) => (column.tabIndex = 0));
  return element("article.case", header, element("div.columns", columns));
}
