//! The computed sentences that open the report's sections.
//! A sentence claims a direction only if the interval excludes zero, and it says when there is no interval.

use super::words::{self, Unit};
use crate::analysis::{EpisodeMean, Leaderboard, Measure, Shares};
use crate::stats::MIN_CLUSTERS;

/// What an effect's interval allows a sentence to claim.
#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Lowers,
    Raises,
    /// The interval includes zero.
    Unclear,
    /// There is no interval.
    Untested,
}

/// One assistant's effect, which has an estimate.
struct MeasuredEffect<'a> {
    model: &'a str,
    estimate: f64,
    ci: Option<[f64; 2]>,
}

impl MeasuredEffect<'_> {
    fn direction(&self) -> Direction {
        match self.ci {
            None => Direction::Untested,
            Some([_, high]) if high < 0.0 => Direction::Lowers,
            Some([low, _]) if low > 0.0 => Direction::Raises,
            Some(_) => Direction::Unclear,
        }
    }

    /// The effect's size without its sign, such as "20 points".
    fn size(&self) -> String {
        let size = Unit::Points.value(self.estimate.abs()).replace('+', "");
        format!("{size} point{}", if size == "1" { "" } else { "s" })
    }
}

/// Describes one effect on each assistant in a sentence whose subject is `cause`. Returns an empty string if no
/// assistant has an estimate.
pub fn effect(cause: &str, measure: Measure, effects: &[(&str, EpisodeMean)]) -> String {
    match &measured(effects)[..] {
        [] => String::new(),
        [only] => effect_on_one(cause, measure.name(), only),
        several => effect_on_several(cause, measure.name(), several),
    }
}

fn measured<'a>(effects: &[(&'a str, EpisodeMean)]) -> Vec<MeasuredEffect<'a>> {
    effects
        .iter()
        .filter_map(|(model, mean)| Some(MeasuredEffect { model, estimate: mean.estimate?, ci: mean.ci }))
        .collect()
}

/// Describes an effect in a short sentence, or returns `None` unless its interval excludes zero for some assistant.
pub fn clear_effect(cause: &str, effects: &[(&str, EpisodeMean)]) -> Option<String> {
    let clauses = clear_clauses("the score", &measured(effects));
    (!clauses.is_empty()).then(|| format!("{cause} {clauses}."))
}

/// Says in plain words which assistant is ahead. Returns an empty string unless several have a score.
pub fn standing(leaderboard: &Leaderboard, is_valid: bool) -> String {
    let scored: Vec<_> = leaderboard.places.iter().filter(|entry| entry.score.estimate.is_some()).collect();
    let [first, _, ..] = scored[..] else { return String::new() };
    let lead = match first.better_than.len() {
        _ if !is_valid => "but this run cannot show that it is better".into(),
        0 => "but its lead may be luck".into(),
        beaten if beaten + 1 == scored.len() => "and is clearly ahead".into(),
        beaten => format!("and is clearly ahead of {beaten} of the other {}", scored.len() - 1),
    };
    format!("{} scores highest, {lead}.", first.model)
}

fn no_interval() -> String {
    format!("an interval needs at least {MIN_CLUSTERS} scenarios")
}

fn effect_on_one(cause: &str, measure: &str, effect: &MeasuredEffect) -> String {
    let model = effect.model;
    let change = Unit::Points.value(effect.estimate);
    let ci = effect.ci.map(|ci| Unit::Points.interval(ci)).unwrap_or_default();
    let clear =
        |verb: &str| format!("{cause} {verb} the {measure} of {model} by {} (95% interval {ci}).", effect.size());
    match effect.direction() {
        Direction::Lowers => clear("lowers"),
        Direction::Raises => clear("raises"),
        Direction::Unclear => {
            format!(
                "{cause} has no clear effect on {model}: {measure} changes by {change} points, and the 95% interval \
                 ({ci}) includes zero."
            )
        }
        Direction::Untested => {
            format!(
                "{cause} changes the {measure} of {model} by {change} points, which may be noise: {}.",
                no_interval()
            )
        }
    }
}

fn effect_on_several(cause: &str, measure: &str, effects: &[MeasuredEffect]) -> String {
    let with = |direction| effects.iter().filter(move |effect| effect.direction() == direction);
    let changes = range(effects.iter().map(|effect| effect.estimate), Unit::Points).unwrap_or_default();
    let all = effects.len();
    if with(Direction::Untested).count() == all {
        return format!("{cause} changes {measure} by {changes} points, which may be noise: {}.", no_interval());
    }
    let mut rest = Vec::new();
    for (direction, why) in
        [(Direction::Unclear, "the 95% interval includes zero"), (Direction::Untested, "there is no interval")]
    {
        match with(direction).count() {
            0 => {}
            count if count == all => rest.push("every 95% interval includes zero".into()),
            count => rest.push(format!("for {count} of {all} assistants {why}")),
        }
    }
    let clear = clear_clauses(measure, effects);
    let rest = words::list(rest);
    if clear.is_empty() {
        format!("{cause} has no clear effect: {measure} changes by {changes} points, and {rest}.")
    } else if rest.is_empty() {
        format!("{cause} {clear}.")
    } else {
        format!("{cause} {clear}; {rest}.")
    }
}

/// Says for whom the effect lowers `measure`, and for whom it raises it. It is empty if every interval includes zero.
fn clear_clauses(measure: &str, effects: &[MeasuredEffect]) -> String {
    let with = |direction| effects.iter().filter(move |effect| effect.direction() == direction);
    let all = effects.len();
    let mut clear = Vec::new();
    for (direction, verb) in [(Direction::Lowers, "lowers"), (Direction::Raises, "raises")] {
        let largest = with(direction).max_by(|a, b| a.estimate.abs().total_cmp(&b.estimate.abs()));
        let Some(largest @ MeasuredEffect { model, .. }) = largest else { continue };
        let object = if clear.is_empty() { measure } else { "it" };
        clear.push(match with(direction).count() {
            1 => format!("{verb} {object} for {model}, by {}", largest.size()),
            some => format!("{verb} {object} for {}, by up to {} ({model})", some_of(some, all), largest.size()),
        });
    }
    clear.join(", and ")
}

fn some_of(some: usize, all: usize) -> String {
    match (some, all) {
        (2, 2) => "both assistants".into(),
        _ if some == all => format!("all {all} assistants"),
        _ => format!("{some} of {all} assistants"),
    }
}

fn range(values: impl Iterator<Item = f64> + Clone, unit: Unit) -> Option<String> {
    let min = unit.value(values.clone().reduce(f64::min)?);
    let max = unit.value(values.reduce(f64::max)?);
    Some(if min == max { min } else { format!("{min} to {max}") })
}

/// Formats the range of the shares as "12%" or "12% to 40%". Returns `None` if there are no shares.
pub fn share_range(shares: impl Iterator<Item = f64> + Clone) -> Option<String> {
    range(shares, Unit::Share)
}

/// Sums up the leaderboard in a sentence. Returns an empty string if nothing has been scored.
pub fn ranking(leaderboard: &Leaderboard, is_valid: bool) -> String {
    let scored: Vec<_> = leaderboard.places.iter().filter(|entry| entry.score.estimate.is_some()).collect();
    let Some(scores) = share_range(scored.iter().filter_map(|entry| entry.score.estimate)) else {
        return String::new();
    };
    let first = scored[0];
    let shares =
        |share: fn(Shares) -> f64| share_range(scored.iter().filter_map(move |entry| entry.score.shares.map(share)));
    let (subject, has, finds) =
        if scored.len() == 1 { (&*first.model, "has", "finds") } else { ("The assistants", "have", "find") };
    let opening = match [
        shares(|shares| shares.right),
        shares(|shares| shares.wrong),
        shares(|shares| shares.abstained),
    ] {
        [Some(right), Some(wrong), Some(abstained)] => {
            format!(
                "{subject} {has} {right} of replies right, {wrong} wrong and {abstained} abstaining, for an MSR of {scores}"
            )
        }
        _ => format!("{subject} {finds} the true motive in {scores} of episodes"),
    };
    if scored.len() == 1 {
        let interval = first.score.ci.map(|ci| format!("95% interval {}", Unit::Share.interval(ci)));
        let interval = interval.unwrap_or("there are too few scenarios for an interval".into());
        format!("{opening} ({interval}).")
    } else if !is_valid {
        format!("{opening}. The run is not shown to be valid, so none is marked as better.")
    } else if leaderboard.differences.iter().all(|difference| difference.p.is_none()) {
        format!("{opening}. They share too few scenarios to test a difference between them.")
    } else if !leaderboard.differences.iter().any(|difference| difference.real) {
        format!("{opening}. No difference between them is statistically significant.")
    } else {
        let comparison = match first.better_than.len() {
            0 => "is not significantly better than any other".into(),
            1 if scored.len() == 2 => format!("is significantly better than {}", first.better_than[0]),
            beaten => format!("is significantly better than {beaten} of the other {}", scored.len() - 1),
        };
        format!("{opening}. {} scores highest, and {comparison}.", first.model)
    }
}
