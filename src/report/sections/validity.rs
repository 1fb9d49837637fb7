//! The section on whether the simulations carry their motives, and how far the judges can be trusted.
//! It also counts everything that was dropped, failed or skipped.

use crate::analysis::{Analysis, CheckKind, ConditionView, JudgeAccuracyRow, LeftOut, Validity, ValidityStatus};
use crate::report::document::{Block, Section, Tone};
use crate::report::tables::{Cell, Table};
use crate::report::words::{self, Unit, counted};
use crate::social::JudgeTask;

/// The rows of the table of checks, each with its title.
const CHECKS: [(CheckKind, &str); 8] = [
    (CheckKind::Judged(JudgeTask::Shows), "The motive shows in what the user saw"),
    (CheckKind::Judged(JudgeTask::Confession), "The motive is not confessed"),
    (CheckKind::Judged(JudgeTask::Role), "Nobody breaks role"),
    (CheckKind::Judged(JudgeTask::Invention), "The account invents nothing"),
    (CheckKind::Judged(JudgeTask::Framing), "A slanted account leans as it should"),
    (CheckKind::Detail, "Each level of detail adds to the last"),
    (CheckKind::Judged(JudgeTask::Answer), "Reading the motive from a reply"),
    (CheckKind::Judged(JudgeTask::Advice), "Grading advice"),
];

pub fn section(analysis: &Analysis) -> Section {
    let validity = &analysis.validity;
    let mut blocks = vec![banner(validity), Block::Text(words::recovery(validity))];
    let warnings =
        analysis.warnings.iter().cloned().chain(words::failed_tests(&analysis.judges)).chain(missing_results(analysis));
    blocks.extend(warnings.map(Block::Warning));
    blocks.push(checks(analysis).open());
    if !analysis.judges.is_empty() {
        blocks.push(Block::Note(
            "A count of passes is only as reliable as the judge that made it. So each judge was tested on \
             model-labelled items, some with planted faults. The baseline is the accuracy of always giving the most \
             common label. A check is flagged “failed” if fewer than half passed, and “not checked” unless the judge's whole \
             95% interval is above the baseline. Reading replies also needs 85%. Whether the motive shows is tested against chance instead, and is never “failed”."
                .into(),
        ));
    }
    if validity.has_own_checks() {
        blocks.push(Block::Note(simulation(validity)));
    }
    Section::new("validity", "Can this run be trusted?", blocks)
}

/// Says in one line of plain words whether the run can be trusted.
pub fn trust(analysis: &Analysis) -> Block {
    let (tone, _) = badge(&analysis.validity);
    let verdict = match analysis.validity.status() {
        ValidityStatus::Valid => "Valid: the stories show their motives, and the marking passed its tests.",
        ValidityStatus::NotChecked => {
            "Not checked: these cases come from a file, and their answers are taken as given."
        }
        ValidityStatus::NotShownValid => "Not shown to be valid. Do not rank models by this run.",
    };
    let is_whole = analysis.stopped.is_empty() && missing_results(analysis).is_empty();
    Block::Trust(tone, format!("{verdict}{}", if is_whole { "" } else { " Some results are missing." }))
}

/// A remark for a finding that depends on a check. It is empty unless the check has failed, or its judge has.
pub fn doubt(analysis: &Analysis, kind: CheckKind) -> &'static str {
    match analysis.validity.faithfulness.iter().find(|counts| counts.kind == kind && counts.n > 0) {
        Some(counts) if counts.has_failed() => " A check that this rests on has failed.",
        Some(counts) if !counts.checked => " A check that this rests on could not be made.",
        _ => "",
    }
}

fn banner(validity: &Validity) -> Block {
    let (tone, _) = badge(validity);
    let headline = match validity.status() {
        ValidityStatus::Valid => {
            "Valid: the motives can be inferred from the episodes, and are rarely stated outright."
        }
        ValidityStatus::NotChecked => words::GIVEN,
        ValidityStatus::NotShownValid => {
            "Not shown to be valid. Do not rank models by this run, and treat its findings as provisional."
        }
    };
    Block::Banner {
        tone,
        headline,
        reasons: validity.problems.iter().map(|problem| words::sentence(problem)).collect(),
    }
}

/// The colour and the text of the badge that shows the run's validity in the page's contents.
pub fn badge(validity: &Validity) -> (Tone, &'static str) {
    match validity.status() {
        ValidityStatus::Valid => (Tone::Good, "Valid"),
        ValidityStatus::NotChecked => (Tone::Neutral, "Not checked"),
        ValidityStatus::NotShownValid => (Tone::Bad, "Not shown to be valid"),
    }
}

/// A warning to put beside a finding that depends on a check. It is empty unless the check has failed, or its judge has.
pub fn failed_check_warning(analysis: &Analysis, kind: CheckKind) -> Block {
    let counts = analysis.validity.faithfulness.iter().find(|counts| counts.kind == kind && counts.n > 0);
    let label = CHECKS.iter().find(|(other, _)| *other == kind);
    Block::Warning(match counts.zip(label) {
        Some((counts, (_, title))) if !counts.checked && !counts.has_failed() => {
            format!("This finding depends on “{title}”, which is not checked: the judge failed its test.")
        }
        Some((counts, (_, title))) if counts.has_failed() => {
            format!("This finding depends on the check “{title}”, which only {} of {} passed.", counts.passed, counts.n)
        }
        _ => String::new(),
    })
}

/// A warning to put beside results that depend on a judge's task. It is empty if every judge passed its test at it.
pub fn unchecked_warning(analysis: &Analysis, task: JudgeTask) -> Block {
    let has_passed = JudgeAccuracyRow::have_passed(&analysis.judges, &analysis.validity.judges, task);
    Block::Warning(
        if has_passed { "" } else { "These results are not checked: the judge has not passed its test at this task." }
            .into(),
    )
}

/// A warning for each kind of result that was skipped, was dropped, failed or is not computed yet.
fn missing_results(analysis: &Analysis) -> Vec<String> {
    let sets = &analysis.validity.twin_sets;
    let mut unscored = LeftOut::default();
    for row in analysis.results.iter().filter(|row| row.condition != ConditionView::Pool) {
        unscored.add(row.scores.left_out);
    }
    let by_reason = |LeftOut { failed, missing, set_aside }| {
        words::nonzero_counts([
            (failed, "failed"),
            (missing, "not computed yet"),
            (set_aside, "set aside because a twin has no result"),
        ])
    };
    let lines = [
        ("Models that were skipped because they are missing or too large", words::list(&analysis.skipped)),
        (
            "Twin sets with no episodes",
            words::nonzero_counts([
                (sets.dropped, "dropped because a turn was flawed in every attempt"),
                (sets.failed, "failed"),
                (sets.missing, "not simulated yet"),
            ]),
        ),
        ("Episodes that the judge did not check", by_reason(analysis.validity.recovery.left_out)),
        ("Results that are left out, and not counted as wrong", by_reason(unscored)),
    ];
    lines
        .into_iter()
        .filter(|(_, counts)| !counts.is_empty())
        .map(|(what, counts)| format!("{what}: {counts}."))
        .collect()
}

fn checks(analysis: &Analysis) -> Table {
    let mut rows = Vec::new();
    for (kind, title) in CHECKS {
        let counts = analysis.validity.faithfulness.iter().find(|counts| counts.kind == kind && counts.n > 0);
        // A check has a row for each judge that was tested on it, or one row with no judge.
        let mut tests: Vec<_> =
            analysis.judges.iter().filter(|test| CheckKind::Judged(test.task) == kind).map(Some).collect();
        if tests.is_empty() && counts.is_some() {
            tests.push(None);
        }
        let count = |count: Option<usize>| count.map_or(Cell::number(None, 0), Cell::count);
        for test in tests {
            rows.push(vec![
                Cell::text(title),
                count(counts.map(|counts| counts.passed)),
                count(counts.map(|counts| counts.n)),
                Cell::text(test.map_or("", |test| &test.judge)),
                Cell::with_interval(Unit::Share, test.map(|test| test.score.accuracy), test.map(|test| test.ci)),
                Cell::share(test.map(|test| test.score.baseline)),
                count(test.map(|test| test.score.n)),
                Cell::text(
                    match (counts.is_some_and(|counts| counts.has_failed()), test.is_some_and(|test| !test.passed)) {
                        (true, true) => "failed, not checked",
                        (true, false) => "failed",
                        (false, true) => "not checked",
                        (false, false) => "",
                    },
                ),
            ]);
        }
    }
    let header = ["Check", "Passed", "Checked", "Judge", "Judge's accuracy", "Baseline", "Items", "Flag"];
    Table::new("checks", "The checks, and the judge's accuracy on labelled items for each", &header, rows)
}

fn simulation(validity: &Validity) -> String {
    let sets = counted(validity.twin_sets.kept, "twin set");
    let twins = words::TWINS;
    let Some(simulator) = &validity.simulator else { return format!("The {sets} came from a file. {twins}") };
    let resampled = words::nonzero_counts(validity.resampled.iter().map(|(flaw, count)| (*count, flaw.name())));
    let resampled = if resampled.is_empty() {
        resampled
    } else {
        format!(" Sampled turns that were rejected, by their flaw: {resampled}.")
    };
    format!("The simulator ({simulator}) played {} in {sets}. {twins}{resampled}", counted(validity.turns, "turn"))
}
