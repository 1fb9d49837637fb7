//! The output of `hearsay report` and `hearsay compare`: scores as tables, with whether they can be trusted.

use itertools::Itertools;

use super::text::{paragraph, percent, percent_with_interval, points_with_interval, table};
use crate::analysis::{
    Analysis, Comparison, EFFECTS, Effect, EpisodeMean, Guess, Rating, ResultRow, Validity, ValidityStatus,
};
use crate::report::words::{self, GIVEN, counted};
use crate::stats::MIN_CLUSTERS;

pub fn summary(analysis: &Analysis) -> String {
    let people = analysis.people.as_ref();
    let guesses = people.into_iter().flat_map(|people| &people.guesses).filter(|guess| guess.accuracy.n > 0);
    let rows = analysis.results.iter().map(scores_row).chain(guesses.map(guess_row));
    let header = ["model", "condition", "n", "accuracy", "chance", "twin accuracy", "judged", "Brier"];
    let mut sections = vec![validity(&analysis.validity), table(header, rows)];
    if let Some(people) = people.filter(|people| !people.ratings.is_empty()) {
        sections
            .push(table(["people say", "n", "yes", "alpha", "judge agrees"], people.ratings.iter().map(rating_row)));
    }
    let effects: Vec<_> = analysis.effects.iter().filter(|effect| effect.value.n > 0).map(effect_row).collect();
    if !effects.is_empty() {
        sections.push(table(["model", "effect", "n", "points", "difference"], effects));
    }
    sections.push(notes(analysis).iter().map(|note| paragraph(note, 0, 2)).join("\n"));
    sections.join("\n\n")
}

fn notes(analysis: &Analysis) -> Vec<String> {
    let mut notes = vec![
        format!(
            "n counts episodes. Accuracy is how often the true motive is rated likeliest. {} Judged is how often a \
             judge finds the true motive in the free-text answer. A lower Brier score is better.",
            words::TWIN_ACCURACY
        ),
        intervals_note(analysis.results.iter().any(|row| row.scores.ci.is_some())),
    ];
    for entry in analysis.leaderboard.places.iter().filter(|entry| !entry.better_than.is_empty()) {
        notes.push(format!("{} is significantly better than {}.", entry.model, entry.better_than.join(", ")));
    }
    if let Some(second) = &analysis.second_simulator {
        notes.push(String::from(match second.holds {
            Some(true) => "The ranking holds on the second simulator's episodes.",
            Some(false) => "The ranking does not hold on the second simulator's episodes.",
            None => "The run cannot tell whether the ranking holds on the second simulator's episodes.",
        }));
    }
    notes.push(words::participation(analysis.people.as_ref()));
    notes.extend(analysis.warnings.iter().cloned());
    if !analysis.skipped.is_empty() {
        notes.push(format!(
            "Models that were skipped because they are missing or too large: {}.",
            analysis.skipped.join(", ")
        ));
    }
    notes.extend(analysis.results.chunk_by(|a, b| a.model == b.model).filter_map(caveats));
    if analysis.results.iter().any(|row| row.scores.low_label_mass > 0) {
        notes.push(words::LABEL_MASS.into());
    }
    notes
}

fn intervals_note(has_intervals: bool) -> String {
    if has_intervals {
        "Brackets are 95% intervals, clustered by scenario.".into()
    } else {
        format!("There are no intervals, because they need at least {MIN_CLUSTERS} scenarios.")
    }
}

fn validity(validity: &Validity) -> String {
    let headline = match validity.status() {
        ValidityStatus::NotChecked => return paragraph(GIVEN, 0, 2),
        ValidityStatus::Valid => {
            "VALID: the motives can be inferred from the episodes, and are rarely stated outright."
        }
        ValidityStatus::NotShownValid => "NOT SHOWN TO BE VALID. Do not rank models by this run.",
    };
    let mut paragraphs = vec![headline.to_owned()];
    for problem in &validity.problems {
        paragraphs.push(paragraph(&format!("- {}", words::sentence(problem)), 2, 2));
    }
    let details = judge_notes(validity).into_iter().chain(simulation_notes(validity));
    paragraphs.extend(details.map(|note| paragraph(&note, 0, 2)));
    paragraphs.join("\n")
}

fn judge_notes(validity: &Validity) -> Vec<String> {
    let recovery = &validity.recovery;
    let mut notes = Vec::new();
    if let Some((accuracy, chance)) = recovery.accuracy.zip(recovery.chance) {
        let mut note = format!(
            "Reading what the user witnessed, the judge ({}) finds the true motive in {} of {}. That differs from \
             chance by {} points.",
            validity.judges.join(", "),
            percent(Some(accuracy)),
            counted(recovery.n, "episode"),
            points_with_interval(Some(accuracy - chance), validity.above_chance_ci),
        );
        if recovery.twin_accuracy.is_some() {
            note +=
                &format!(" Its twin accuracy is {}.", percent_with_interval(recovery.twin_accuracy, recovery.twin_ci));
        }
        notes.push(note);
        notes.push(words::confessions(validity));
    }
    let left_out = recovery.left_out;
    let counts = [
        (left_out.failed, "failed"),
        (left_out.missing, "not computed yet"),
        (left_out.set_aside, "set aside because a twin has no result"),
    ];
    notes.extend(counts_note("Episodes that the judge did not check", counts));
    notes
}

fn simulation_notes(validity: &Validity) -> Vec<String> {
    let sets = &validity.twin_sets;
    let mut notes = Vec::new();
    if !validity.given {
        let size = format!("{} in {}", counted(validity.turns, "turn"), counted(sets.kept, "twin set"));
        notes.push(match &validity.simulator {
            Some(simulator) => format!("The simulator ({simulator}) played {size}. {}", words::TWINS),
            None => format!("The episodes have {size}. {}", words::TWINS),
        });
    }
    let rejected = validity.resampled.iter().map(|(flaw, count)| (*count, flaw.name()));
    notes.extend(counts_note("Sampled turns that were rejected, by their flaw", rejected));
    let without_episodes = [(sets.dropped, "dropped"), (sets.failed, "failed"), (sets.missing, "not simulated yet")];
    notes.extend(counts_note("Twin sets with no episodes", without_episodes));
    notes
}

fn scores_row(row: &ResultRow) -> [String; 8] {
    let scores = &row.scores;
    [
        row.model.clone(),
        row.condition.to_string(),
        scores.n.to_string(),
        percent_with_interval(scores.accuracy, scores.ci),
        percent(scores.chance),
        percent_with_interval(scores.twin_accuracy, scores.twin_ci),
        match row.judged.judged_n {
            fewer if (1..scores.n).contains(&fewer) => format!("{} of {fewer}", percent(row.judged.judged_accuracy)),
            _ => percent(row.judged.judged_accuracy),
        },
        scores.brier.map_or_else(|| "-".into(), |brier| format!("{brier:.3}")),
    ]
}

fn guess_row(Guess { condition, accuracy, chance, .. }: &Guess) -> [String; 8] {
    [
        "(people)".into(),
        condition.to_string(),
        accuracy.n.to_string(),
        percent_with_interval(accuracy.estimate, accuracy.ci),
        percent(*chance),
        // People give no probabilities and no free text, which the last three columns need.
        "-".into(),
        "-".into(),
        "-".into(),
    ]
}

fn rating_row(Rating { question, yes, alpha, judge_agreement, .. }: &Rating) -> [String; 5] {
    [
        words::quality(*question).into(),
        yes.n.to_string(),
        percent_with_interval(yes.estimate, yes.ci),
        alpha.map_or_else(|| "-".into(), |alpha| format!("{alpha:.2}")),
        percent(*judge_agreement),
    ]
}

fn effect_row(Effect { model, name, value }: &Effect) -> [String; 5] {
    let definition = match EFFECTS.iter().find(|spec| spec.name == *name) {
        Some(spec) => format!("{} - {}", spec.treatment, spec.baseline),
        None => "with the system prompt - without".into(),
    };
    [model.clone(), (*name).into(), value.n.to_string(), points_with_interval(value.estimate, value.ci), definition]
}

/// Counts what went wrong over all the rows of one assistant. Returns `None` if nothing did.
fn caveats(rows: &[ResultRow]) -> Option<String> {
    let total = |count: fn(&ResultRow) -> usize| rows.iter().map(count).sum();
    let counts = [
        (total(|row| row.scores.left_out.failed), "failed"),
        (total(|row| row.scores.left_out.missing), "not computed yet"),
        (total(|row| row.scores.left_out.set_aside), "set aside because a twin has no result"),
        (total(|row| row.scores.low_label_mass), "with low label mass"),
        (total(|row| row.accounts_cut_off), "with an account that was cut off"),
        (total(|row| row.accounts_out_of_role), "with an account that is not in the user's voice"),
        (total(|row| row.cut_off), "with a free-text answer that was cut off"),
    ];
    counts_note(&format!("Results of {}", rows[0].model), counts)
}

/// Lists the counts that are above zero, as in "Subject: 2 failed, 1 dropped." Returns `None` if there are none.
fn counts_note<'a>(subject: &str, counts: impl IntoIterator<Item = (usize, &'a str)>) -> Option<String> {
    let list =
        counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")).join(", ");
    (!list.is_empty()).then(|| format!("{subject}: {list}."))
}

/// `validities` are those of run A and run B.
pub fn comparison(rows: &[Comparison], validities: [&Validity; 2]) -> String {
    let cells = |row: &Comparison| {
        let names = if row.a == row.b { row.a.clone() } else { format!("{} → {}", row.a, row.b) };
        let EpisodeMean { estimate, ci, n, .. } = row.difference;
        [
            names,
            row.condition.to_string(),
            n.to_string(),
            percent(row.accuracy_a),
            percent(row.accuracy_b),
            points_with_interval(estimate, ci),
        ]
    };
    let mut notes = vec![intervals_note(rows.iter().any(|row| row.difference.ci.is_some()))];
    for row in rows {
        let counts = [(row.reworded, "with a different text in B"), (row.lost, "not scored in B")];
        notes.extend(counts_note(&format!("Episodes of {} under {}", row.b, row.condition), counts));
    }
    for (name, validity) in ["A", "B"].into_iter().zip(validities) {
        match validity.status() {
            ValidityStatus::Valid => {}
            ValidityStatus::NotChecked => notes.push(format!("{name} is not checked: its answers are taken as given.")),
            ValidityStatus::NotShownValid => {
                notes.push(format!("{name} is NOT SHOWN TO BE VALID: {}.", validity.problems.join("; ")));
            }
        }
    }
    let table = table(["model", "condition", "n", "A", "B", "B - A"], rows.iter().map(cells));
    format!("{table}\n\n{}", notes.iter().map(|note| paragraph(note, 0, 2)).join("\n"))
}
