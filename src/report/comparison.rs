//! The result of `hearsay compare`, as text for a terminal and as Markdown for a pull request.

use itertools::Itertools;

use super::markdown::escape;
use super::terminal::summary::{intervals_note, shares};
use super::terminal::text::{paragraph, percent, percent_with_interval, points_with_interval, table};
use super::words::{self, counted};
use crate::analysis::compare::{Cause, Check, Comparison, Figure, Flip, Gate, Outcome, Rule};
use crate::analysis::{ConditionView, EpisodeMean, Measure, Validity, ValidityStatus};
use crate::stats::MIN_CLUSTERS;

/// The JSON lists them all.
const MAX_LISTED_FLIPS: usize = 30;

pub struct ComparisonReport<'a> {
    pub rows: &'a [Comparison],
    pub gate: Option<&'a Gate>,
    /// Those of A and B. An export has none.
    pub validities: [Option<&'a Validity>; 2],
    pub have_different_judges: bool,
    /// B's assistants that no row has.
    pub unpaired: Vec<&'a str>,
}

const ROWS_HEADER: [&str; 7] = ["model", "figure", "condition", "n", "A", "B", "B - A"];
const CHECKS_HEADER: [&str; 8] =
    ["model", "figure", "condition", "rule", "found", "result", "could see", "to see less"];
const FLIPS_HEADER: [&str; 7] = ["case", "model", "figure", "condition", "A", "B", "change"];

impl ComparisonReport<'_> {
    pub fn text(&self) -> String {
        let notes = self.notes().iter().map(|note| paragraph(note, 0, 2)).join("\n");
        let (caption, flips) = self.flips();
        let parts = [
            (!self.rows.is_empty()).then(|| table(ROWS_HEADER, self.rows.iter().map(row_cells))),
            (!flips.is_empty()).then(|| format!("{caption}\n{}", table(FLIPS_HEADER, flips))),
            self.gate.map(|gate| table(CHECKS_HEADER, gate.checks.iter().map(check_cells))),
            Some(notes),
            self.gate.map(|gate| headline(gate).into()),
        ];
        parts.into_iter().flatten().join("\n\n")
    }

    pub fn markdown(&self) -> String {
        let reasons = self.gate.map(gate_reasons).unwrap_or_default();
        let (caption, flips) = self.flips();
        let parts = [
            Some(format!("### {}", self.gate.map_or("Comparison of two runs", headline))),
            (!reasons.is_empty()).then(|| reasons.iter().map(|reason| format!("- {}.", escape(reason))).join("\n")),
            self.gate.map(|gate| markdown_table(CHECKS_HEADER, gate.checks.iter().map(check_cells))),
            (!self.rows.is_empty()).then(|| markdown_table(ROWS_HEADER, self.rows.iter().map(row_cells))),
            (!flips.is_empty()).then(|| format!("{caption}\n\n{}", markdown_table(FLIPS_HEADER, flips))),
            Some(self.notes().iter().map(|note| escape(note)).join(" ")),
        ];
        parts.into_iter().flatten().join("\n\n")
    }

    /// A caption, and the first of the cases that flipped, with the worse ones first.
    fn flips(&self) -> (String, Vec<[String; 7]>) {
        // The pool repeats the cases of its conditions.
        let has_parts = |pool: &Comparison| {
            self.rows.iter().any(|row| {
                row.figure == pool.figure && row.condition != pool.condition && pool.condition.covers(row.condition)
            })
        };
        let rows = self.rows.iter().filter(|row| row.condition != ConditionView::Pool || !has_parts(row));
        let mut flips: Vec<_> = rows.flat_map(|row| row.flipped.iter().map(move |flip| (row, flip))).collect();
        flips.sort_by_key(|(_, flip)| !flip.is_worse);
        let worse = flips.iter().filter(|(_, flip)| flip.is_worse).count();
        let rest = if flips.len() > MAX_LISTED_FLIPS {
            format!(" These are the first {MAX_LISTED_FLIPS}, and --json lists all.")
        } else {
            String::new()
        };
        let caption =
            format!("Cases that flipped: {worse} for the worse, and {} for the better.{rest}", flips.len() - worse);
        (caption, flips.into_iter().take(MAX_LISTED_FLIPS).map(|(row, flip)| flip_cells(row, flip)).collect())
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if self.rows.iter().any(|row| row.figure == Figure::Score(Measure::Msr)) {
            notes.push("An MSR comes with the shares of replies that are right/wrong/abstained.".into());
        }
        let checks = self.gate.map_or(&[][..], |gate| &gate.checks);
        let values = || self.rows.iter().map(|row| row.difference).chain(checks.iter().map(|check| check.value));
        notes.push(intervals_note(values().any(|value| value.ci.is_some())));
        if checks.iter().any(|check| matches!(check.rule, Rule::Change { .. })) {
            notes.push(format!(
                "A row fails only if the evidence shows that it got worse by more than the margin, corrected over {}. \
                 “Could see” is the smallest true drop that would fail it four times in five, so a smaller one may pass.",
                counted(checks.len(), "check")
            ));
        }
        for row in self.rows.iter().unique_by(|row| (&row.b, row.condition, row.reworded, row.lost)) {
            let counts =
                words::nonzero_counts([(row.reworded, "with a different text in B"), (row.lost, "not scored in B")]);
            notes.extend(
                (!counts.is_empty()).then(|| format!("Episodes of {} under {}: {counts}.", row.b, row.condition)),
            );
        }
        if !self.unpaired.is_empty() {
            let names = words::list(&self.unpaired);
            notes.insert(0, format!("NOT COMPARED: {names}, which only B has. --model-a and --model-b pair any two."));
        }
        if self.have_different_judges {
            notes
                .push("The runs have different judges, so a difference may be the judges' and not the models'.".into());
        }
        for (name, validity) in ["A", "B"].into_iter().zip(self.validities) {
            notes.extend(validity.and_then(|validity| match validity.status() {
                ValidityStatus::Valid => None,
                ValidityStatus::NotChecked => Some(format!("{name} is not checked: its answers are taken as given.")),
                ValidityStatus::NotShownValid => {
                    Some(format!("{name} is NOT SHOWN TO BE VALID: {}.", validity.problems.join("; ")))
                }
            }));
        }
        notes
    }
}

fn headline(gate: &Gate) -> &'static str {
    match gate.outcome {
        Outcome::Passed => "The gate passes",
        Outcome::Inconclusive => "The gate is inconclusive",
        Outcome::Failed => "The gate fails",
    }
}

/// A clause for each reason why the gate has not passed, with the failures first.
pub fn gate_reasons(gate: &Gate) -> Vec<String> {
    let checks = gate.checks.iter().sorted_by_key(|check| std::cmp::Reverse(check.outcome));
    gate.problems.iter().cloned().chain(checks.filter_map(reason)).unique().collect()
}

fn reason(check @ Check { model, figure, condition, value, missing, .. }: &Check) -> Option<String> {
    let subject = format!("{figure} of {model} under {condition}");
    let found = found(check);
    Some(match (check.cause?, check.rule) {
        (Cause::MissingVerdicts, _) => format!(
            "{model} under {condition} has no verdict on {}, such as {}, which failed, or were edited or removed",
            counted(missing.len(), "episode"),
            words::list(missing.iter().take(3))
        ),
        (Cause::NoInterval, _) => {
            format!(
                "{subject} has {}, and an interval needs {MIN_CLUSTERS}",
                counted(value.scenarios, "independent case")
            )
        }
        (Cause::TooFewCases, Rule::Change { detect: Some(drop), .. }) => format!(
            "{subject} has {}, and seeing a drop of {} takes about {}",
            counted(value.n, "case"),
            points(drop),
            words::count(check.cases_needed?)
        ),
        (Cause::TooFewCases, _) => format!("{subject} has too few cases to show any drop"),
        (_, Rule::Change { .. }) => format!("{subject} changes by {found} points"),
        (Cause::BeyondLimit, _) => format!("{subject} is {found}, and must be {}", rule(check)),
        (Cause::EstimateBeyondLimit, _) => format!("{subject} is {found}, which is not shown to be {}", rule(check)),
    })
}

/// A share out of 100, rounded so that it prints with a decimal only where it has one.
fn percentage(share: f64) -> f64 {
    (1000.0 * share).round() / 10.0
}

fn points(share: f64) -> String {
    format!("{} points", percentage(share))
}

fn rule(check: &Check) -> String {
    let level = |limit: f64| if check.figure.is_effect() { points(limit) } else { format!("{}%", percentage(limit)) };
    match check.rule {
        Rule::Change { margin, .. } => {
            format!("{} at most {}", if check.figure.is_higher_better() { "falls" } else { "rises" }, points(margin))
        }
        Rule::Floor { limit } => format!("at least {}", level(limit)),
        Rule::Ceiling { limit } => format!("at most {}", level(limit)),
    }
}

fn found(Check { rule, figure, value, .. }: &Check) -> String {
    let is_difference = figure.is_effect() || matches!(rule, Rule::Change { .. });
    (if is_difference { points_with_interval } else { percent_with_interval })(value.estimate, value.ci)
}

fn check_cells(check: &Check) -> [String; 8] {
    let needed = check.smaller_drop.zip(check.cases_needed).filter(|(_, cases)| *cases > check.value.n);
    [
        check.model.clone(),
        check.figure.to_string(),
        check.condition.to_string(),
        rule(check),
        found(check),
        match check.outcome {
            Outcome::Passed => "passes",
            Outcome::Inconclusive => "INCONCLUSIVE",
            Outcome::Failed => "FAILS",
        }
        .into(),
        check.detectable_drop.map_or("-".into(), |drop| points((100.0 * drop).ceil() / 100.0)),
        needed.map_or("-".into(), |(drop, cases)| format!("{} for {}", counted(cases, "case"), points(drop))),
    ]
}

fn names(row: &Comparison) -> String {
    if row.a == row.b { row.a.clone() } else { format!("{} → {}", row.a, row.b) }
}

fn row_cells(row: &Comparison) -> [String; 7] {
    let value = |value: EpisodeMean| match value.shares {
        _ if row.figure.is_effect() => points_with_interval(value.estimate, None),
        Some(_) => format!("{} ({})", percent(value.estimate), shares(value.shares, percent)),
        None => percent(value.estimate),
    };
    let EpisodeMean { estimate, ci, n, .. } = row.difference;
    [
        names(row),
        row.figure.to_string(),
        row.condition.to_string(),
        n.to_string(),
        value(row.score_a),
        value(row.score_b),
        points_with_interval(estimate, ci),
    ]
}

fn flip_cells(row: &Comparison, flip: &Flip) -> [String; 7] {
    let value = |value: f64| match (&row.figure, value) {
        (Figure::Effect(_), _) => points_with_interval(Some(value), None),
        (Figure::Score(_), 1.0) => "right".into(),
        (Figure::Score(_), 0.0) => "wrong".into(),
        (_, 1.0) => "yes".into(),
        (_, 0.0) => "no".into(),
        _ => percent(Some(value)),
    };
    let change = if flip.is_worse { "worse" } else { "better" };
    [
        flip.case_id.clone(),
        row.b.clone(),
        row.figure.to_string(),
        row.condition.to_string(),
        value(flip.a),
        value(flip.b),
        change.into(),
    ]
}

fn markdown_table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| format!("| {} |", cells.join(" | "));
    let head = [header.map(String::from), ["---"; N].map(String::from)];
    head.into_iter().chain(rows.into_iter().map(|row| row.map(|cell| escape(&cell)))).map(line).join("\n")
}
