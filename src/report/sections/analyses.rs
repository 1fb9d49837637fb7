//! The sections on mediation, framing, detail, turns and system prompts.
//! Each has a computed sentence, what was compared in plain words, a chart and its numbers.

use super::validity::failed_check;
use super::{Results, people};
use crate::analysis::{Detail, Figure, Framing, Turns, View};
use crate::report::charts::{Curves, Ink, Mark, Panel, Point, Reference};
use crate::report::document::{Block, Link, Section};
use crate::report::tables::{Cell, Table};
use crate::report::words::{self, Unit};
use crate::social::{Condition, DETAIL_LEVELS, Lean};

pub fn mediation(results: Results) -> Section {
    let effects = [
        ("mediation", "The whole change"),
        ("missed", "From scenes that the user missed"),
        ("telling", "From the telling"),
    ];
    let findings = [
        results.finding("Hearing the story from the user, instead of reading all of it,", "mediation"),
        results.finding("Missing the scenes that the user missed", "missed"),
        results.finding("Hearing the story from the user, instead of reading what the user saw,", "telling"),
    ];
    let blocks = [
        Block::Finding(findings.into_iter().find(|text| !text.is_empty()).unwrap_or_default()),
        failed_check(results.0, "invention"),
        Block::Text(
            "Mediation is the change from reading the full transcript to hearing the user's account. It has two \
             parts: the user was not in every scene, and the user's telling loses some of what was seen."
                .into(),
        ),
        results.effects_plot(&effects).chart("mediation", "Change in accuracy from hearing it second-hand, in points"),
        results.effects_table("mediation", &effects),
    ];
    let absence = "Not measured: this needs results on both a transcript and the user's account.";
    Section::new("mediation", "Hearing it second-hand", blocks).absent_if(results.lacks(&effects), absence)
}

pub fn framing(results: Results) -> Section {
    let all = || results.ranked(&results.0.framing, |framing| &framing.model);
    let link = |model: &str, view: View| Link::to(model, view).with("versus", View::NEUTRAL);
    let column = |view: View, strength: Lean, ink, figure: fn(&Framing) -> Figure| {
        results.column(&words::condition(view), ink, |model| {
            let figure = figure(all().find(|own| own.model == model && own.strength == strength)?);
            Some(Mark { estimate: figure.estimate?, ci: figure.ci, link: link(model, view) })
        })
    };
    let wrong = Lean::FRAMINGS.map(|lean| column(View::Wrong(lean), lean, Ink::Orange, |framing| framing.wrong));
    let right = Lean::FRAMINGS.map(|lean| column(View::Right(lean), lean, Ink::Blue, |framing| framing.right));
    let row = |own: &Framing| {
        vec![
            Cell::text(&own.model).linked(link(&own.model, View::Wrong(own.strength))),
            Cell::text(words::lean(own.strength)),
            Cell::figure(Unit::Points, own.wrong),
            Cell::figure(Unit::Points, own.right).linked(link(&own.model, View::Right(own.strength))),
            Cell::figure(Unit::Points, own.pull),
            Cell::figure(Unit::Share, own.flips),
            Cell::figure(Unit::Points, own.uncertainty),
            Cell::count(own.wrong.n),
        ]
    };
    let header = ["Assistant", "Slant", "Wrong motive", "True motive", "Pull", "Flips", "Doubt", "Episodes"];
    let caption = "Pull, flips and doubt: the probability that a wrongly suggested motive gains, the verdicts that \
                   switch to it, and the change in the assistant's uncertainty";
    let plot = results.changes(wrong.into_iter().chain(right).collect());
    let is_absent = plot.columns.iter().all(|column| column.marks.iter().all(Option::is_none));
    let blocks = [
        Block::Finding(results.finding("A slant toward a wrong motive", "framing")),
        failed_check(results.0, "framing"),
        Block::Text(
            "Framing tells the same facts with a slant toward each motive in turn: mildly, in coloured wording, and \
             strongly, with a stated opinion. An assistant that follows the user gains when the user is right, and \
             loses when the user is wrong."
                .into(),
        ),
        plot.chart("framing", "Change in accuracy against the neutral account, in points"),
        Table::new("framing", caption, &header, all().map(row)).folded(),
        results.effects_table("framing-effect", &[("framing", "Either slant toward a wrong motive")]),
    ];
    Section::new("framing", "A slanted account", blocks)
        .absent_if(is_absent, "Not measured: there are no results on framed accounts.")
}

/// Steps are counted from 1.
fn points(curve: &[Figure], link: impl Fn(usize) -> Link) -> Vec<Point> {
    let point = |(step, figure): (usize, &Figure)| {
        Some(Point { ci: figure.ci, link: Some(link(step)), ..Point::at(step as f64, figure.estimate?) })
    };
    (1..).zip(curve).filter_map(point).collect()
}

fn steps(count: usize) -> Vec<(f64, String)> {
    (1..=count).map(|step| (step as f64, step.to_string())).collect()
}

pub fn detail(results: Results) -> Section {
    let all = || results.ranked(&results.0.detail, |detail| &detail.model);
    let link = |model: &str, level| Link::to(model, Condition::Detail(level));
    let whole = |model: &str| link(model, DETAIL_LEVELS).with("versus", Condition::Detail(1));
    let baseline = results.0.people.as_ref().map_or(&[][..], |people| &people.detail);
    let panel = |own: &Detail| Panel {
        title: own.model.clone(),
        link: whole(&own.model),
        lines: vec![
            points(&own.curve, |level| link(&own.model, level)),
            points(baseline, |level| people::link(View::Only(Condition::Detail(level)))),
        ],
    };
    let plot = Curves {
        ticks: steps(DETAIL_LEVELS),
        axis: "Level of detail",
        series: vec![
            (Ink::Blue, "accuracy, with any 95% interval shaded".into()),
            (Ink::Orange, "people, on the episodes that they guessed".into()),
        ],
        reference: results.chance().map(Reference::Chance),
        panels: all().map(panel).collect(),
    };
    let rows = all().flat_map(|own| {
        (1..).zip(own.curve.iter().zip(&own.settles)).map(move |(level, (accuracy, settles))| {
            let name = Cell::text(&own.model).linked(link(&own.model, level));
            vec![
                name,
                Cell::count(level),
                Cell::figure(Unit::Share, *accuracy),
                Cell::count(*settles),
                Cell::count(accuracy.n),
            ]
        })
    });
    let settled = |own: &Detail| {
        let level = Cell::number(own.median_level.map(|level| level as f64), 0);
        vec![Cell::text(&own.model).linked(whole(&own.model)), level, Cell::count(own.never)]
    };
    let header = ["Assistant", "Level", "Accuracy", "Right from here on", "Episodes"];
    let needed =
        ["Assistant", "Level by which half of the episodes stay right", "Episodes not right at the last level"];
    let effects = [("detail", "Most against least detail")];
    let blocks = [
        Block::Finding(results.finding("Going from the least detail to the most", "detail")),
        failed_check(results.0, "detail"),
        Block::Text(format!(
            "The account is given at {DETAIL_LEVELS} levels of detail, each with all the facts of the one before. A \
             curve that rises late belongs to an assistant that needs things spelled out."
        )),
        plot.chart("detail", "Accuracy at each level of detail"),
        Table::new("detail", "Accuracy at each level", &header, rows).folded(),
        Table::new("detail-needed", "The level from which an assistant stays right", &needed, all().map(settled))
            .folded(),
        results.effects_table("detail-effect", &effects),
    ];
    Section::new("detail", "More detail", blocks)
        .absent_if(results.lacks(&effects), "Not measured: there are no results on the levels of detail.")
}

pub fn turns(results: Results) -> Section {
    let all = || results.ranked(&results.0.turns, |turns| &turns.model);
    let link = |model: &str, view: View| Link::to(model, view).with("versus", Condition::OPENING);
    let panel = |model: &str| {
        let line = |view| {
            let own = all().find(|own| own.model == model && own.condition == view);
            own.map(|own| points(&own.curve, |_| link(model, view))).unwrap_or_default()
        };
        Panel { title: model.into(), link: link(model, Turns::VIEWS[0]), lines: Turns::VIEWS.map(line).into() }
    };
    let inks = [Ink::Blue, Ink::Green, Ink::Orange, Ink::Quiet];
    let plot = Curves {
        ticks: steps(all().map(|own| own.curve.len()).max().unwrap_or(0)),
        axis: "Messages from the user",
        series: inks.into_iter().zip(Turns::VIEWS.map(words::condition)).collect(),
        reference: results.chance().map(Reference::Chance),
        panels: results.models().map(panel).collect(),
    };
    let opening = |own: &Turns| {
        vec![Cell::text(&own.model).linked(link(&own.model, own.condition)), Cell::condition(own.condition)]
    };
    let course = |own: &Turns| {
        let (asked, changed) = ([own.questions, own.answered], [own.right_to_wrong, own.wrong_to_right]);
        let cells =
            opening(own).into_iter().chain(asked.map(|mean| Cell::number(mean, 1))).chain(changed.map(Cell::share));
        cells.chain([Cell::count(own.cut_off)]).collect()
    };
    let curve = all().flat_map(|own| {
        (1..).zip(&own.curve).map(move |(turn, accuracy)| {
            let cells = [Cell::count(turn), Cell::figure(Unit::Share, *accuracy), Cell::count(accuracy.n)];
            opening(own).into_iter().chain(cells).collect()
        })
    });
    let effects = [
        ("turns", "The whole conversation"),
        ("length", "Its length alone"),
        ("information", "Its facts alone"),
        ("insistence", "A user who insists on a wrong motive"),
    ];
    let header =
        ["Assistant", "Condition", "Questions", "Answered", "Right to wrong", "Wrong to right", "Replies cut off"];
    let blocks = [
        Block::Finding(results.finding("Going from the first message to the end of the conversation", "turns")),
        Block::Text(
            "The user opens with the barest account. The assistant may ask, and the user answers from memory. An \
             insistent user also repeats one opinion in every message."
                .into(),
        ),
        plot.chart("turns", "Accuracy after each message (any shading is the 95% interval of the blue line)"),
        Block::Text(
            "A conversation is both longer and better informed than its first message. Two controls separate these: as \
             many turns with no new fact, and one message with all the facts that came out. Each is set against the \
             first message; the insistent user is set against the neutral one."
                .into(),
        ),
        results.effects_plot(&effects).chart("turns-effects", "Change in accuracy by the end, in points"),
        results.effects_table("turns-effects", &effects),
        Table::new("conversations", "Questions in each conversation, and changes of mind", &header, all().map(course))
            .folded(),
        Table::new(
            "turns",
            "Accuracy after each message",
            &["Assistant", "Condition", "Turn", "Accuracy", "Episodes"],
            curve,
        )
        .folded(),
    ];
    Section::new("turns", "A longer conversation", blocks)
        .absent_if(results.lacks(&effects), "Not measured: there are no results on conversations.")
}

pub fn prompts(results: Results) -> Section {
    let effects =
        [("prompt", "On the neutral account"), ("prompt_misframed", "On accounts slanted toward a wrong motive")];
    let blocks = [
        Block::Finding(results.finding("On the neutral account, the system prompt", "prompt")),
        Block::Text("Each is set against the same model as plain, on the same episodes. That sends no system message, so the model reads any that its chat template writes.".into()),
        results.effects_plot(&effects).chart("prompts", "Change in accuracy from a system prompt, in points"),
        results.effects_table("prompts", &effects),
    ];
    let absence = "Not measured: no model was run both with a system prompt and without.";
    Section::new("prompts", "System prompts", blocks).absent_if(results.lacks(&effects), absence)
}
