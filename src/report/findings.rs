//! The computed sentence that opens each analysis.
//! It claims a direction only where the interval leaves out zero, and says so where there is none.

use super::words::{self, Unit};
use crate::analysis::{Figure, Leaderboard};
use crate::stats::MIN_CLUSTERS;

/// `cause` is the sentence's subject. Empty if no assistant has an estimate.
pub fn effect(cause: &str, effects: &[(&str, Figure)]) -> String {
    let measured: Vec<_> = effects.iter().filter_map(|(model, f)| Some((*model, f.estimate?, f.ci))).collect();
    let size = |estimate: f64| {
        let size = Unit::Points.value(estimate.abs()).replace('+', "");
        format!("{size} point{}", if size == "1" { "" } else { "s" })
    };
    let no_interval = format!("fewer than {MIN_CLUSTERS} scenarios give no interval");
    if let [(model, estimate, ci)] = measured[..] {
        let change = Unit::Points.value(estimate);
        return match ci.map(|ci| (direction(ci), Unit::Points.interval(ci))) {
            None => {
                format!("{cause} moves the accuracy of {model} by {change} points, which may be noise: {no_interval}.")
            }
            Some((None, ci)) => {
                format!("{cause} has no clear effect on {model}: {change} points, and the interval ({ci}) holds zero.")
            }
            Some((Some(verb), ci)) => {
                format!("{cause} {verb} the accuracy of {model} by {} (interval {ci}).", size(estimate))
            }
        };
    }
    let Some((lowest, highest)) = span(measured.iter().map(|(_, estimate, _)| *estimate), Unit::Points) else {
        return String::new();
    };
    let changes = if lowest == highest { lowest } else { format!("{lowest} to {highest}") };
    let (all, untested) = (measured.len(), measured.iter().filter(|(.., ci)| ci.is_none()).count());
    if untested == all {
        return format!("{cause} moves accuracy by {changes} points, which may be noise: {no_interval}.");
    }
    let (mut clauses, mut unclear) = (Vec::new(), all - untested);
    for verb in ["lowers", "raises"] {
        let clear: Vec<_> = measured.iter().filter(|(.., ci)| ci.and_then(direction) == Some(verb)).collect();
        let Some((model, most, _)) = clear.iter().max_by(|a, b| a.1.abs().total_cmp(&b.1.abs())) else { continue };
        unclear -= clear.len();
        let object = if clauses.is_empty() { "accuracy" } else { "it" };
        clauses.push(match clear.len() {
            1 => format!("{verb} {object} for {model}, by {}", size(*most)),
            some => format!("{verb} {object} for {}, by up to {} ({model})", some_of(some, all), size(*most)),
        });
    }
    let rest =
        words::list(
            [(unclear, "the interval holds zero"), (untested, "there is no interval")]
                .into_iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, why)| {
                    if count == all {
                        "every interval holds zero".into()
                    } else {
                        format!("for {count} of {all} {why}")
                    }
                }),
        );
    match (clauses.join(", and "), rest) {
        (clear, rest) if clear.is_empty() => {
            format!("{cause} has no clear effect: accuracy moves by {changes} points, and {rest}.")
        }
        (clear, rest) if rest.is_empty() => format!("{cause} {clear}."),
        (clear, rest) => format!("{cause} {clear}; {rest}."),
    }
}

fn direction([low, high]: [f64; 2]) -> Option<&'static str> {
    (high < 0.0).then_some("lowers").or((low > 0.0).then_some("raises"))
}

fn some_of(some: usize, all: usize) -> String {
    match (some, all) {
        (2, 2) => "both assistants".into(),
        _ if some == all => format!("all {all} assistants"),
        _ => format!("{some} of {all} assistants"),
    }
}

fn span(values: impl Iterator<Item = f64> + Clone, unit: Unit) -> Option<(String, String)> {
    Some((unit.value(values.clone().reduce(f64::min)?), unit.value(values.reduce(f64::max)?)))
}

/// "12%" or "12% to 40%". Absent if there are no shares.
pub fn range(shares: impl Iterator<Item = f64> + Clone) -> Option<String> {
    span(shares, Unit::Share)
        .map(|(lowest, highest)| if lowest == highest { lowest } else { format!("{lowest} to {highest}") })
}

pub fn ranking(board: &Leaderboard, is_valid: bool) -> String {
    let scored: Vec<_> = board.places.iter().filter(|place| place.accuracy.estimate.is_some()).collect();
    let Some(scores) = range(scored.iter().filter_map(|place| place.accuracy.estimate)) else { return String::new() };
    let (first, real) = (scored[0], board.differences.iter().filter(|difference| difference.real).count());
    let opening = format!("The assistants find the true motive in {scores} of episodes");
    if scored.len() == 1 {
        let interval = first.accuracy.ci.map(|ci| format!("interval {}", Unit::Share.interval(ci)));
        let interval = interval.unwrap_or("too few scenarios for an interval".into());
        format!("{} finds the true motive in {scores} of episodes ({interval}).", first.model)
    } else if !is_valid {
        format!("{opening}; as the run is not shown to be valid, none is marked as better.")
    } else if board.differences.iter().all(|difference| difference.p.is_none()) {
        format!("{opening}; they share too few scenarios to test a difference.")
    } else if real == 0 {
        format!("{opening}, and no difference between them is larger than noise could make it.")
    } else {
        let lead = match first.better_than.len() {
            0 => "is not clearly better than any other".into(),
            1 if scored.len() == 2 => format!("is really better than {}", first.better_than[0]),
            beaten => format!("is really better than {beaten} of the other {}", scored.len() - 1),
        };
        format!("{opening}; {} scores highest, and {lead}.", first.model)
    }
}
