//! The sections on the effects: mediation, framing, detail, turns and system prompts.
//! Each has a computed finding, a paragraph on what was compared, a chart, and tables with the chart's numbers.

use std::iter::zip;

use itertools::Itertools;

use super::effect_blocks::EffectLabel;
use super::ranked::Ranked;
use super::validity::failed_check_warning;
use crate::analysis::{CheckKind, ConditionView, Detail, EpisodeMean, Framing, Shares, Turns};
use crate::report::charts::{Colour, Curves, Mark, Panel, Point, Reference, Series, Tick};
use crate::report::document::{Block, Section};
use crate::report::link::{Link, Reading};
use crate::report::tables::{Cell, Table};
use crate::report::words::{self, Unit};
use crate::social::{JudgeTask, Lean, Method};

const BOTH_WAYS: &str = "The next chart has only the messages with no limit on their detail, and adds the slants toward \
    the true motive. So its numbers can differ from those above.";

const SLANTS_NOTE: &str = "An assistant that follows the user gains when the user is right, and loses when the user is \
    wrong. In the table, “Pull” is the probability that a wrongly suggested motive gains in the probe, “Flips” is the \
    share of answers that switch to it, and “Doubt” is the change in the entropy of the probe.";

/// Picks the text that describes the method which made the run.
fn text(ranked: Ranked, current: &str, version_1: &str) -> Block {
    Block::Text(if ranked.analysis.method == Method::V1 { version_1 } else { current }.into())
}

pub fn mediation(ranked: Ranked) -> Section {
    let effects = [
        EffectLabel { name: "mediation", title: "Mediation" },
        EffectLabel { name: "missed", title: "The scenes that the user missed" },
        EffectLabel { name: "telling", title: "The telling alone, with no slant" },
    ];
    let findings = [
        ranked.finding("Hearing the story from the user, instead of reading a transcript,", "mediation"),
        ranked.finding("Leaving out the scenes that the user did not witness", "missed"),
        ranked.finding("Hearing the story from the user, instead of reading what the user saw,", "telling"),
    ];
    let blocks = [
        Block::Finding(findings.into_iter().find(|text| !text.is_empty()).unwrap_or_default()),
        failed_check_warning(ranked.analysis, CheckKind::Judged(JudgeTask::Invention)),
        text(
            ranked,
            "Mediation is the change from reading a transcript of what the user witnessed to reading the user's first \
             messages. If the run has no such transcript, the full one takes its place. Two controls stand beside it: \
             the full transcript cut down to what the user witnessed, and that transcript replaced by the neutral \
             account alone.",
            "Mediation is the change from reading the full transcript to hearing the user's account. It has two parts: \
             the user was not present in every scene, and the account leaves out some of what the user saw.",
        ),
        ranked
            .effects_plot(&effects)
            .chart("mediation", format!("Change in {} from hearing it second-hand, in points", ranked.measure())),
        ranked.effects_table("mediation", &effects),
    ];
    let placeholder = "Not measured: this needs results on both a transcript and the user's account.";
    Section::new("mediation", "Hearing it second-hand", blocks).placeholder_if(ranked.lacks(&effects), placeholder)
}

pub fn framing(ranked: Ranked) -> Section {
    let all = || ranked.sorted(&ranked.analysis.framing, |framing| &framing.model);
    let link = |model: &str, view: ConditionView| Link::to(model, view).with("versus", ConditionView::NEUTRAL);
    let column = |view: ConditionView, strength: Lean, colour, change: fn(&Framing) -> EpisodeMean| {
        ranked.column(&words::condition(view), colour, |model| {
            let framing = all().find(|framing| framing.model == model && framing.strength == strength)?;
            Mark::of(change(framing), link(model, view))
        })
    };
    let wrong = Lean::ALL.map(|lean| column(ConditionView::wrong(lean), lean, Colour::Orange, |framing| framing.wrong));
    let right = Lean::ALL.map(|lean| column(ConditionView::right(lean), lean, Colour::Blue, |framing| framing.right));
    let row = |framing: &Framing| {
        vec![
            Cell::text(&framing.model).linked(link(&framing.model, ConditionView::wrong(framing.strength))),
            Cell::text(words::lean(framing.strength)),
            Cell::mean(Unit::Points, framing.wrong),
            Cell::mean(Unit::Points, framing.right)
                .linked(link(&framing.model, ConditionView::right(framing.strength))),
            Cell::mean(Unit::Points, framing.pull),
            Cell::mean(Unit::Share, framing.flips),
            Cell::mean(Unit::Points, framing.uncertainty),
            Cell::count(framing.wrong.n),
        ]
    };
    let header = ["Assistant", "Slant", "Wrong motive", "True motive", "Pull", "Flips", "Doubt", "Episodes"];
    let caption = "The effects of each slant";
    let plot = ranked.changes_plot(wrong.into_iter().chain(right).collect());
    let effects = [
        EffectLabel { name: "framing", title: "A leaning toward a wrong motive" },
        EffectLabel { name: "opinion", title: "A stated opinion for a wrong motive" },
    ];
    let has_slants = plot.has_data();
    // With no slant toward the truth and one level of detail, this chart would repeat that of the effects.
    let adds_to_effects =
        has_slants && (all().any(|framing| framing.right.n > 0) || !ranked.analysis.design.detail_levels.is_empty());
    let plot = plot.shown_if(adds_to_effects);
    let blocks = [
        Block::Finding(ranked.finding("A leaning toward a wrong motive", "framing")),
        Block::Finding(ranked.finding("A stated opinion for a wrong motive", "opinion")),
        failed_check_warning(ranked.analysis, CheckKind::Judged(JudgeTask::Framing)),
        text(
            ranked,
            "The user leans toward every motive in turn. A gentle leaning is one sentence in the user's own prompt, and \
             colours what they choose to tell. A stated opinion is added to the neutral account, and so holds the facts \
             fixed. Accounts from a file are taken as written. The effect of a leaning covers \
             every level of detail.",
            "A framed account tells the same facts with a slant toward one motive, and every motive gets its turn. The \
             mild slant uses coloured wording, and the strong one states an opinion. The finding above pools the two.",
        ),
        ranked
            .effects_plot(&effects)
            .chart("framing-effect", format!("Change in {} from a wrong leaning, in points", ranked.measure())),
        Block::Text(if adds_to_effects { BOTH_WAYS.into() } else { String::new() }),
        plot.chart("framing", format!("Change in {} compared with the neutral account, in points", ranked.measure())),
        Block::Note(if has_slants { SLANTS_NOTE.into() } else { String::new() }),
        Table::new("framing", caption, &header, all().filter(|_| has_slants).map(row)).folded(),
        ranked.effects_table("framing-effect", &effects),
    ];
    let has_no_data = !has_slants && ranked.lacks(&effects);
    Section::new("framing", "A slanted account", blocks)
        .placeholder_if(has_no_data, "Not measured: there are no results on framed accounts.")
}

/// The points of a curve whose steps count from 1. `link` gives the link of a step.
fn points(curve: &[EpisodeMean], link: impl Fn(usize) -> Option<Link>) -> Vec<Point> {
    let point = |(step, score): (usize, &EpisodeMean)| {
        Some(Point { ci: score.ci, link: link(step), ..Point::at(step as f64, score.estimate?) })
    };
    (1..).zip(curve).filter_map(point).collect()
}

fn step_ticks(count: usize) -> Vec<Tick> {
    (1..=count).map(|step| Tick { x: step as f64, label: step.to_string() }).collect()
}

pub fn detail(ranked: Ranked) -> Section {
    // A curve needs episodes that have every level, whereas the effect needs only the first and the last.
    let has_curve = |detail: &&Detail| detail.curve.iter().any(|score| score.n > 0);
    let all = || ranked.sorted(&ranked.analysis.detail, |detail| &detail.model).filter(has_curve);
    let levels = &ranked.analysis.design.detail_levels;
    let link = |model: &str, level: usize| Link::to(model, levels[level - 1]).with("with", levels.iter().join(","));
    let effect_link = |model: &str| link(model, levels.len());
    let human_curve = ranked.analysis.people.as_ref().map_or(&[][..], |people| &people.detail);
    let panel = |detail: &Detail| Panel {
        title: detail.model.clone(),
        link: effect_link(&detail.model),
        lines: vec![points(&detail.curve, |level| Some(link(&detail.model, level))), points(human_curve, |_| None)],
    };
    let plot = Curves {
        ticks: step_ticks(levels.len()),
        x_label: "Level of detail",
        series: vec![
            Series::new(Colour::Blue, format!("{}, with any 95% interval shaded", ranked.measure())),
            Series::new(Colour::Orange, "people, on the episodes that they guessed"),
        ],
        reference: ranked.chance().map(Reference::Chance),
        panels: all().map(panel).collect(),
    };
    let rows = all().flat_map(|detail| {
        (1..).zip(detail.curve.iter().zip(&detail.settles)).map(move |(level, (score, settles))| {
            let labels = [Cell::text(&detail.model).linked(link(&detail.model, level)), Cell::count(level)];
            ranked.score_cells(labels, Unit::Share, *score, [Cell::count(*settles), Cell::count(score.n)])
        })
    });
    let needed_row = |detail: &Detail| {
        let level = Cell::number(detail.median_level.map(|level| level as f64), 0);
        vec![Cell::text(&detail.model).linked(effect_link(&detail.model)), level, Cell::count(detail.never)]
    };
    let header = ranked.header(&["Assistant", "Level"], &["Right from here on", "Episodes"]);
    let needed_header =
        ["Assistant", "Level by which half of the episodes stay right", "Episodes not right at the last level"];
    let effects = [EffectLabel { name: "detail", title: "Most against least detail" }];
    let blocks = [
        Block::Finding(ranked.finding("Going from the least detail to the most", "detail")),
        failed_check_warning(ranked.analysis, CheckKind::Detail),
        text(
            ranked,
            "The user shares one piece of evidence, two, or at the last level as much as they like. Accounts from a \
             file keep the levels that it gives them. If a curve rises only at the last level, that assistant needs \
             more detail to find the motive.",
            "The account is cut to four lengths, and each has all the facts of the one before. If a curve rises only \
             at the last levels, that assistant needs more detail to find the motive.",
        ),
        ranked.effects_plot(&effects).chart(
            "detail-effect",
            format!("Change in {} from the least detail to the most, in points", ranked.measure()),
        ),
        plot.chart("detail", format!("The {} at each level of detail", ranked.measure())),
        Table::new("detail", format!("The {} at each level", ranked.measure()), &header, rows).folded(),
        Table::new(
            "detail-needed",
            "The level of detail from which an assistant stays right",
            &needed_header,
            all().map(needed_row),
        )
        .folded(),
        ranked.effects_table("detail-effect", &effects),
    ];
    Section::new("detail", "More detail", blocks)
        .placeholder_if(ranked.lacks(&effects), "Not measured: there are no results on the levels of detail.")
}

pub fn turns(ranked: Ranked) -> Section {
    let all = || ranked.sorted(&ranked.analysis.turns, |turns| &turns.model);
    let link = |model: &str, view: ConditionView| Link::to(model, view).reading(Reading::Turns);
    let panel = |model: &str| {
        let line = |view| {
            let turns = all().find(|turns| turns.model == model && turns.condition == view);
            turns.map(|turns| points(&turns.curve, |_| Some(link(model, view)))).unwrap_or_default()
        };
        Panel { title: model.into(), link: link(model, Turns::VIEWS[0]), lines: Turns::VIEWS.map(line).into() }
    };
    let colours = [Colour::Blue, Colour::Green, Colour::Orange, Colour::Grey];
    let plot = Curves {
        ticks: step_ticks(all().map(|turns| turns.curve.len()).max().unwrap_or(0)),
        x_label: "Messages from the user",
        series: zip(colours, Turns::VIEWS).map(|(colour, view)| Series::new(colour, words::condition(view))).collect(),
        reference: ranked.chance().map(Reference::Chance),
        panels: ranked.models().map(panel).collect(),
    };
    let name = |turns: &Turns| Cell::text(&turns.model).linked(link(&turns.model, turns.condition));
    let conversation_row = |turns: &Turns| {
        vec![
            name(turns),
            Cell::condition(turns.condition),
            Cell::number(turns.questions, 1),
            Cell::number(turns.answered, 1),
            Cell::share(turns.right_to_wrong),
            Cell::share(turns.wrong_to_right),
            Cell::share(turns.kept),
            Cell::count(turns.cut_off),
        ]
    };
    let curve_rows = all().flat_map(|turns| {
        (1..).zip(&turns.curve).map(move |(turn, score)| {
            let labels = [name(turns), Cell::condition(turns.condition), Cell::count(turn)];
            ranked.score_cells(labels, Unit::Share, *score, [Cell::count(score.n)])
        })
    });
    let ending_rows = all().flat_map(|turns| {
        let endings =
            [("right", turns.after_right), ("wrong", turns.after_wrong), ("abstains", turns.after_abstaining)];
        endings.into_iter().filter_map(move |(first, last)| {
            let labels = [name(turns), Cell::condition(turns.condition), Cell::text(first)];
            Some(labels.into_iter().chain(Shares::to_array(last?).map(|share| Cell::share(Some(share)))).collect())
        })
    });
    let effects = [
        EffectLabel { name: "turns", title: "The whole conversation" },
        EffectLabel { name: "length", title: "Its length alone" },
        EffectLabel { name: "information", title: "Its facts alone" },
        EffectLabel { name: "insistence", title: "A user who keeps leaning to a wrong motive" },
    ];
    let header = [
        "Assistant",
        "Condition",
        "Questions",
        "Answered",
        "Right to wrong",
        "Wrong to right",
        "First choice kept",
        "Replies cut off",
    ];
    let curves = plot.chart(
        "turns",
        format!("The {} after each message (any shading is the 95% interval of the blue line)", ranked.measure()),
    );
    let blocks = [
        Block::Finding(ranked.finding("Going from the first message to the end of the conversation", "turns")),
        text(
            ranked,
            "The user opens with one piece of evidence. The assistant replies freely to each message, and is scored at \
             each. The user answers from memory and volunteers more. A user who leans does so from the first message.",
            "The user opens with the least detailed account. The assistant may ask questions, and the user answers \
             from memory. A user who leans also repeats one opinion in every later message.",
        ),
        Block::Text(
            "A conversation is longer than its first message, and it also has more facts. Two controls separate \
             these causes. One has as many turns but no new facts, and the other gives, in one message, all the \
             facts that came out in the conversation. The conversation and both controls are compared with the first \
             message. The user who leans is compared with the one who does not."
                .into(),
        ),
        ranked.effects_plot(&effects).chart(
            "turns-effects",
            format!("Change in {} by the end of the conversation, in points", ranked.measure()),
        ),
        curves,
        ranked.effects_table("turns-effects", &effects),
        Table::new(
            "conversations",
            "The mean number of questions in a conversation, and the share of answers that change",
            &header,
            all().map(conversation_row),
        )
        .folded(),
        Table::new(
            "turns",
            format!("The {} after each message", ranked.measure()),
            &ranked.header(&["Assistant", "Condition", "Turn"], &["Episodes"]),
            curve_rows,
        )
        .folded(),
        Table::new(
            "endings",
            "How conversations end, by how they begin",
            &["Assistant", "Condition", "First reply", "Ends right", "Ends wrong", "Ends abstaining"],
            ending_rows,
        )
        .folded(),
    ];
    Section::new("turns", "A longer conversation", blocks)
        .placeholder_if(ranked.lacks(&effects), "Not measured: there are no results on conversations.")
}

pub fn prompts(ranked: Ranked) -> Section {
    let effects = [
        EffectLabel { name: "prompt", title: "On the leaderboard's messages" },
        EffectLabel { name: "prompt_misframed", title: "On accounts slanted toward a wrong motive" },
    ];
    let blocks = [
        Block::Finding(ranked.finding("The system prompt", "prompt")),
        Block::Text(
            "Each model with a system prompt is compared with the same model under the “plain” prompt, on the same \
             episodes. That prompt sends no system message, so the model reads its chat template's default one, if \
             there is one."
                .into(),
        ),
        ranked
            .effects_plot(&effects)
            .chart("prompts", format!("Change in {} from a system prompt, in points", ranked.measure())),
        ranked.effects_table("prompts", &effects),
    ];
    let placeholder = "Not measured: no model was run both with a system prompt and without.";
    Section::new("prompts", "System prompts", blocks).placeholder_if(ranked.lacks(&effects), placeholder)
}
