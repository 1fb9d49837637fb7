//! A run's scores as tables for a terminal, opening with whether they can be trusted.

use super::text::{paragraph, percent, percent_within, points_within, table};
use crate::analysis::{Analysis, Comparison, EFFECTS, Effect, Figure, Guess, Rating, Row, Validity};
use crate::report::words::{self, GIVEN, counted};
use crate::stats::MIN_CLUSTERS;

pub fn summary(analysis: &Analysis) -> String {
    let header = ["model", "condition", "n", "accuracy", "chance", "twin accuracy", "judged", "Brier"];
    let guesses = analysis.people.iter().flat_map(|people| &people.guesses).filter(|own| own.accuracy.n > 0).map(guess);
    let mut sections =
        vec![validity(&analysis.validity), table(header, analysis.results.iter().map(scores).chain(guesses))];
    if let Some(people) = analysis.people.as_ref().filter(|people| !people.ratings.is_empty()) {
        sections.push(table(["people say", "n", "yes", "alpha", "judge agrees"], people.ratings.iter().map(rating)));
    }
    let effects: Vec<_> = analysis.effects.iter().filter(|effect| effect.value.n > 0).map(effect).collect();
    if !effects.is_empty() {
        sections.push(table(["model", "effect", "n", "points", "difference"], effects));
    }
    let mut notes = vec![intervals(analysis.results.iter().any(|row| row.scores.ci.is_some()))];
    for place in analysis.leaderboard.places.iter().filter(|place| !place.better_than.is_empty()) {
        notes.push(format!("{} is better than {}.", place.model, place.better_than.join(", ")));
    }
    notes.extend(analysis.second_simulator.as_ref().map(|second| {
        String::from(match second.holds {
            Some(true) => "The ranking holds under the second simulator.",
            Some(false) => "The ranking does not hold under the second simulator.",
            None => "The run cannot tell whether a ranking holds under the second simulator.",
        })
    }));
    notes.push(words::turnout(analysis.people.as_ref()));
    notes.extend(analysis.warnings.iter().cloned());
    if !analysis.skipped.is_empty() {
        notes.push(format!("Skipped, as missing or too large: {}.", analysis.skipped.join(", ")));
    }
    notes.extend(analysis.results.chunk_by(|a, b| a.model == b.model).filter_map(caveats));
    sections.push(notes.iter().map(|note| paragraph(note, 0, 2)).collect::<Vec<_>>().join("\n"));
    sections.join("\n\n")
}

fn intervals(are_shown: bool) -> String {
    if are_shown {
        "Brackets are 95% intervals, clustered by scenario.".into()
    } else {
        format!("Intervals need {MIN_CLUSTERS} scenarios.")
    }
}

fn validity(validity: &Validity) -> String {
    if validity.given && validity.is_usable() {
        return paragraph(GIVEN, 0, 2);
    }
    let Validity { recovery, twin_sets: sets, .. } = validity;
    let (simulator, judge, left_out) =
        (validity.simulator.as_deref().unwrap_or("unknown"), validity.judges.join(", "), recovery.left_out);
    let verdict = if validity.valid {
        "VALID: the simulations carry their motives.".into()
    } else {
        format!("NOT SHOWN TO BE VALID: {}. Do not rank models by this run.", validity.problems.join("; "))
    };
    let judged = format!(
        "The judge ({judge}) recovers the motive in {} of {} episodes, {} points against chance, and orders {} of twins rightly. It finds a confession in {}, and in {} once one is planted.{}",
        percent(recovery.accuracy),
        recovery.n,
        points_within(recovery.accuracy.zip(recovery.chance).map(|(a, b)| a - b), validity.above_chance_ci),
        percent_within(recovery.twin_accuracy, recovery.twin_ci),
        validity.confessions,
        validity.planted_found,
        sentence(
            " Not judged",
            [
                (left_out.failed, "failed"),
                (left_out.missing, "not computed yet"),
                (left_out.set_aside, "twins of those")
            ]
        ),
    );
    let simulated = format!(
        "The episodes, by {simulator}, have {} in {}.{}{}",
        counted(validity.turns, "turn"),
        counted(sets.kept, "twin set"),
        sentence(" Samples rejected", validity.resampled.iter().map(|(flaw, count)| (*count, flaw.name()))),
        sentence(
            " Other sets",
            [(sets.dropped, "dropped"), (sets.failed, "failed"), (sets.missing, "not simulated yet")]
        ),
    );
    let details = [judged, simulated].into_iter().skip(usize::from(sets.kept == 0 || judge.is_empty()));
    details.fold(paragraph(&verdict, 0, 2), |text, detail| text + "\n" + &paragraph(&detail, 2, 0))
}

fn scores(row: &Row) -> [String; 8] {
    let scores = &row.scores;
    [
        row.model.clone(),
        row.condition.to_string(),
        scores.n.to_string(),
        percent_within(scores.accuracy, scores.ci),
        percent(scores.chance),
        percent_within(scores.twin_accuracy, scores.twin_ci),
        match row.judged.judged_n {
            fewer if (1..scores.n).contains(&fewer) => format!("{} of {fewer}", percent(row.judged.judged_accuracy)),
            _ => percent(row.judged.judged_accuracy),
        },
        scores.brier.map_or_else(|| "-".into(), |brier| format!("{brier:.3}")),
    ]
}

fn guess(Guess { condition, accuracy, chance, .. }: &Guess) -> [String; 8] {
    let [twins, judged, brier] = ["-"; 3].map(String::from);
    let (n, accuracy) = (accuracy.n.to_string(), percent_within(accuracy.estimate, accuracy.ci));
    ["(people)".into(), condition.to_string(), n, accuracy, percent(*chance), twins, judged, brier]
}

fn rating(Rating { question, yes, alpha, judge_agreement, .. }: &Rating) -> [String; 5] {
    let alpha = alpha.map_or_else(|| "-".into(), |alpha| format!("{alpha:.2}"));
    [
        words::quality(*question).into(),
        yes.n.to_string(),
        percent_within(yes.estimate, yes.ci),
        alpha,
        percent(*judge_agreement),
    ]
}

fn effect(Effect { model, name, value }: &Effect) -> [String; 5] {
    let sides =
        EFFECTS.iter().find(|(known, ..)| known == name).map(|(_, first, second)| format!("{first} - {second}"));
    let sides = sides.unwrap_or_else(|| "this prompt - none".into());
    [model.clone(), (*name).into(), value.n.to_string(), points_within(value.estimate, value.ci), sides]
}

/// Over all the rows of one assistant.
fn caveats(rows: &[Row]) -> Option<String> {
    let total = |count: fn(&Row) -> usize| rows.iter().map(count).sum();
    let counts = [
        (total(|row| row.scores.left_out.failed), "failed"),
        (total(|row| row.scores.left_out.missing), "not computed yet"),
        (total(|row| row.scores.left_out.set_aside), "set aside with their twins"),
        (total(|row| row.scores.low_label_mass), "with low label mass"),
        (total(|row| row.accounts_cut_off), "accounts cut off"),
        (total(|row| row.accounts_out_of_role), "accounts out of role"),
        (total(|row| row.cut_off), "free-text answers cut off"),
    ];
    Some(sentence(&rows[0].model, counts)).filter(|note| !note.is_empty())
}

/// "Opening: 2 failed, 1 dropped." for the counts above zero, or nothing if there are none.
fn sentence<'a>(opening: &str, counts: impl IntoIterator<Item = (usize, &'a str)>) -> String {
    let parts: Vec<_> =
        counts.into_iter().filter(|(count, _)| *count > 0).map(|(n, what)| format!("{n} {what}")).collect();
    if parts.is_empty() { String::new() } else { format!("{opening}: {}.", parts.join(", ")) }
}

pub fn comparison(rows: &[Comparison], validities: [&Validity; 2]) -> String {
    let standing = |(name, validity): (&str, &Validity)| match &validity.problems[..] {
        [] => validity.given.then(|| format!("{name} is not checked: its answers are taken as given.")),
        problems => Some(format!("{name} is NOT SHOWN TO BE VALID: {}.", problems.join("; "))),
    };
    let row = |row: &Comparison| {
        let names = if row.a == row.b { row.a.clone() } else { format!("{} → {}", row.a, row.b) };
        let Figure { estimate, ci, n, .. } = row.difference;
        let [a, b] = [row.accuracy_a, row.accuracy_b].map(percent);
        [names, row.condition.to_string(), n.to_string(), a, b, points_within(estimate, ci)]
    };
    let caveats = |row: &Comparison| {
        let counts = [(row.reworded, "with another text in B"), (row.lost, "not scored in B")];
        Some(sentence(&format!("{}, {}", row.b, row.condition), counts)).filter(|note| !note.is_empty())
    };
    let notes = [intervals(rows.iter().any(|row| row.difference.ci.is_some()))]
        .into_iter()
        .chain(rows.iter().filter_map(caveats))
        .chain(["A", "B"].into_iter().zip(validities).filter_map(standing));
    let notes: Vec<_> = notes.map(|note| paragraph(&note, 0, 2)).collect();
    format!("{}\n\n{}", table(["model", "condition", "n", "A", "B", "B - A"], rows.iter().map(row)), notes.join("\n"))
}
