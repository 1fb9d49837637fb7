//! The output of `hearsay report`: scores as tables, with whether they can be trusted.

use itertools::Itertools;

use super::text::{paragraph, percent, percent_with_interval, points_with_interval, table};
use crate::analysis::{
    Advice, Analysis, ConditionView, Effect, Guess, JudgeAccuracyRow, LeftOut, Rating, ResultRow, Shares, Validity,
    ValidityStatus,
};
use crate::report::words::{self, GIVEN, counted};
use crate::social::{Grade, Rubric};
use crate::stats::MIN_CLUSTERS;

pub fn summary(analysis: &Analysis) -> String {
    let people = analysis.people.as_ref();
    let guesses = people.into_iter().flat_map(|people| &people.guesses).filter(|guess| guess.score.n > 0);
    // A run whose cases have no answers has a row of results with nothing in it.
    let is_empty = |row: &&ResultRow| row.scores.n == 0 && row.scores.left_out == LeftOut::default();
    let results = analysis.results.iter().filter(|row| analysis.advice.is_empty() || !is_empty(row));
    let rows: Vec<_> = results.map(scores_row).chain(guesses.map(guess_row)).collect();
    let header = ["model", "condition", "n", "MSR", "right/wrong/abstained", "accuracy", "twin accuracy", "chance"];
    let mut sections = vec![validity(&analysis.validity)];
    if analysis.leaderboard.places.is_empty() {
        return sections.concat() + "\n\nThis run has no assistants. `hearsay show` prints its episodes.";
    }
    sections.extend((!rows.is_empty()).then(|| table(header, rows)));
    if let Some(people) = people.filter(|people| !people.ratings.is_empty()) {
        sections
            .push(table(["people say", "n", "yes", "alpha", "judge agrees"], people.ratings.iter().map(rating_row)));
    }
    let effects: Vec<_> = analysis.effects.iter().filter(|effect| effect.value.n > 0).map(effect_row).collect();
    if !effects.is_empty() {
        sections.push(table(
            ["model", "effect", "n", analysis.measure.name(), "right/wrong/abstained", "difference"],
            effects,
        ));
    }
    let grades: Vec<_> = analysis.advice.iter().flat_map(|advice| grade_rows(advice, &analysis.rubric)).collect();
    if !grades.is_empty() {
        sections.push(table(["model", "advice grade", "condition", "n", "yes", "better"], grades));
    }
    sections.push(notes(analysis).iter().map(|note| paragraph(note, 0, 2)).join("\n"));
    sections.join("\n\n")
}

fn notes(analysis: &Analysis) -> Vec<String> {
    let has_grade_intervals =
        analysis.advice.iter().flat_map(|advice| advice.grades.values()).any(|share| share.ci.is_some());
    let mut notes = vec![
        format!(
            "n counts episodes. {} Accuracy is how often the true motive is rated likeliest in the probe. {}",
            words::msr(analysis.scoring.abstention_credit),
            words::TWIN_ACCURACY
        ),
        intervals_note(analysis.results.iter().any(|row| row.scores.ci.is_some()) || has_grade_intervals),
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
    notes.extend(words::failed_tests(&analysis.judges));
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

pub fn intervals_note(has_intervals: bool) -> String {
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
    let mut notes = Vec::from_iter(Some(words::recovery(validity)).filter(|note| !note.is_empty()));
    let left_out = validity.recovery.left_out;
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
    if validity.has_own_checks() {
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

/// Formats the three shares, or the changes in them, as in "60/10/30".
pub fn shares(shares: Option<Shares>, format: fn(Option<f64>) -> String) -> String {
    shares.map_or_else(
        || "-".into(),
        |shares| shares.to_array().map(|share| format(Some(share))).join("/").replace('%', ""),
    )
}

fn points(difference: Option<f64>) -> String {
    points_with_interval(difference, None)
}

fn scores_row(ResultRow { model, condition, scores, replies, .. }: &ResultRow) -> [String; 8] {
    let said = replies.right.zip(replies.wrong).zip(replies.abstained);
    let is_partial = replies.msr.is_some() && replies.judged_n < scores.n;
    [
        model.clone(),
        condition.to_string(),
        scores.n.to_string(),
        percent_with_interval(replies.msr, replies.msr_ci)
            + &if is_partial { format!(" of {}", replies.judged_n) } else { String::new() },
        shares(said.map(|((right, wrong), abstained)| Shares { right, wrong, abstained }), percent),
        percent_with_interval(scores.accuracy, scores.ci),
        percent_with_interval(scores.twin_accuracy, scores.twin_ci),
        percent(scores.chance),
    ]
}

fn guess_row(Guess { condition, score, chance, .. }: &Guess) -> [String; 8] {
    let value = percent_with_interval(score.estimate, score.ci);
    let [msr, accuracy] = if score.shares.is_some() { [value, "-".into()] } else { ["-".into(), value] };
    [
        "(people)".into(),
        condition.to_string(),
        score.n.to_string(),
        msr,
        shares(score.shares, percent),
        accuracy,
        "-".into(),
        percent(*chance),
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

fn effect_row(Effect { model, name, treatment, baseline, value, .. }: &Effect) -> [String; 6] {
    let definition = baseline
        .map_or_else(|| "with the system prompt - without".into(), |baseline| format!("{treatment} - {baseline}"));
    let change = points_with_interval(value.estimate, value.ci);
    [model.clone(), (*name).into(), value.n.to_string(), change, shares(value.shares, points), definition]
}

fn grade_rows(Advice { model, condition, grades, .. }: &Advice, rubric: &Rubric) -> Vec<[String; 6]> {
    let row = |grade: &Grade| {
        let share = grades.get(&grade.name)?;
        let better = if grade.good { "higher" } else { "lower" };
        Some([
            model.clone(),
            grade.name.clone(),
            condition.to_string(),
            share.n.to_string(),
            percent_with_interval(share.estimate, share.ci),
            better.into(),
        ])
    };
    rubric.0.iter().filter_map(row).collect()
}

/// The output of `hearsay judges test`.
pub fn judge_test(rows: &[JudgeAccuracyRow]) -> String {
    let cells = |JudgeAccuracyRow { task, score, ci, passed, .. }: &JudgeAccuracyRow| {
        let accuracy = percent_with_interval(Some(score.accuracy), Some(*ci));
        let result = if *passed { "passed" } else { "failed" };
        [task.name(), score.n.to_string(), accuracy, percent(Some(score.baseline)), result.into()]
    };
    let note = "Brackets are 95% intervals. A judge passes if its whole interval is above the baseline of always giving the \
                commonest label. Reading replies, which is the task `answer`, also needs 85%.";
    format!(
        "{}\n\n{}",
        table(["task", "n", "accuracy", "baseline", "result"], rows.iter().map(cells)),
        paragraph(note, 0, 2)
    )
}

/// Counts what went wrong over all the rows of one assistant. Returns `None` if nothing did.
fn caveats(rows: &[ResultRow]) -> Option<String> {
    let total = |count: fn(&ResultRow) -> usize| {
        rows.iter().filter(|row| row.condition != ConditionView::Pool).map(count).sum()
    };
    let counts = [
        (total(|row| row.scores.left_out.failed), "failed"),
        (total(|row| row.scores.left_out.missing), "not computed yet"),
        (total(|row| row.scores.left_out.set_aside), "set aside because a twin has no result"),
        (total(|row| row.scores.low_label_mass), "with low label mass"),
        (total(|row| row.accounts_cut_off), "with an account that was cut off"),
        (total(|row| row.accounts_out_of_role), "with an account that is not in the user's voice"),
        (total(|row| row.cut_off), "with a reply that was cut off"),
        (total(|row| row.replies.unread), "with a reply that no judge has read"),
    ];
    counts_note(&format!("Results of {}", rows[0].model), counts)
}

/// Lists the counts that are above zero, as in "Subject: 2 failed, 1 dropped." Returns `None` if there are none.
fn counts_note<'a>(subject: &str, counts: impl IntoIterator<Item = (usize, &'a str)>) -> Option<String> {
    let list =
        counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")).join(", ");
    (!list.is_empty()).then(|| format!("{subject}: {list}."))
}
