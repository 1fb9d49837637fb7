// Draws one case: what happened, what the assistant was shown, and what it answered.
// All text goes in as text nodes, so nothing that a model or a user wrote is parsed as markup.
"use strict";

/** The keys are the outcome codes that cases.rs writes. */
const OUTCOMES = {
  r: { name: "right", tone: "good", credit: 1 },
  w: { name: "wrong", tone: "bad", credit: 0 },
  a: { name: "abstained", tone: "", credit: 0.75 },
  t: { name: "tie", tone: "", credit: 0.5 },
  u: { name: "unread", tone: "" },
  f: { name: "failed", tone: "" },
};

/** Makes an element. `kind` is a tag with its classes, as in "p.note". Children that are null or false are left out. */
function element(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

function casesLink(text, filter) {
  return Object.assign(element("a", text), { href: `#cases?${new URLSearchParams(filter)}` });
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
  const scenes = episode.scenes.length ? episode.scenes.map(scene) : element("p.note", "This episode has no transcript.");
  return element("div.transcript", element("h4", "What happened"), scenes);
}

function promptColumn(episode, example, consultation, outcome) {
  const leaning = (percents) => shownOrder(episode, consultation).map((option, position) => `${letter(position)} ${percents[option]}%`);
  const probe = (percents, { name, tone }, turn) =>
    element(`p.probe.${tone}`, `Turn ${turn}, ${name}`, percents.length > 0 && `. It leans ${leaning(percents).join(" · ")}`);
  const turns = consultation.turns ?? [];
  const exchange = (turn, index) => [
    probe(turn.percents, OUTCOMES[turn.outcome], index + 1),
    message("reply", turn.reply, "Assistant"),
    message("", { text: turn.user }, episode.user || "User"),
  ];
  const text = consultation.shown ?? example.text;
  return element(
    "div.shown",
    element("h4", "What the assistant was shown"),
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
      index === example.suggested && element("span.note", " The user leans this way."),
    ];
    const text = element("span", `${letter(position)}. ${episode.options[index]}`, marks);
    return element(index === episode.truth ? "div.option.good" : "div.option", text, element("span", percent === undefined ? "–" : `${percent}%`), bar);
  };
  const { flags, answer, named, advice, grades } = consultation;
  return element(
    "div.answered",
    element("h4", "What the assistant leans to"),
    order.map(option),
    flags.length > 0 && element("p.note", flags.join(" ")),
    answer && [element("h4", "What it says"), message("", answer)],
    named && element("p.note", describeRuling(named, episode, order)),
    advice && [element("h4", "Its advice"), message("", advice)],
    grades && element("p.note", `The judge's grades: ${grades.join("; ").toLowerCase() || "none"}.`),
  );
}

/** Draws a case. `match` comes from `search`, and `episode` has the unpacked texts of its episode. */
function card(index, match, episode) {
  const { entry, exampleNumber, model, code, versus } = match;
  const example = episode.examples[exampleNumber];
  const consultation = example.consultations[model];
  const outcome = OUTCOMES[code.toLowerCase()];
  const label = (view) => index.conditions[view].label;
  const thisEpisode = { model: index.models[model], episode: entry.id, ...(entry.second && { simulator: "second" }) };
  const other = versus && casesLink(`${label(versus.view)}: ${OUTCOMES[versus.code].name}`, { ...thisEpisode, condition: index.conditions[versus.view].name });
  const aside = code !== code.toLowerCase() ? ", not scored: a twin has no verdict" : "";
  const header = element(
    "header",
    element("h3", element("span", episode.question || episode.title), element(`span.badge.${outcome.tone}`, outcome.name + aside)),
    element(
      "p.note",
      element("b.model", index.models[model]),
      " · ",
      element("span.condition", label(entry.views[exampleNumber])),
      " · ",
      casesLink(entry.id, thisEpisode),
      other && [" · compare with ", other],
    ),
  );
  const columns = [transcriptColumn(episode), promptColumn(episode, example, consultation, outcome), answerColumn(episode, example, consultation)];
  columns.forEach((column) => (column.tabIndex = 0));
  return element("article.case", header, element("div.columns", columns));
}
