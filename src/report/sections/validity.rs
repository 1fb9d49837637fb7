//! The opening section: whether the simulations carry their motives, and how far the judges can be trusted.
//! It also counts all that was dropped, failed or skipped.

use crate::analysis::{Analysis, JudgeTrial, Validity};
use crate::report::document::{Block, Link, Section, Tone};
use crate::report::tables::{Cell, Table};
use crate::report::words::{self, Unit, counted};
use crate::social::Task;

/// Each check's name in the analysis, what it asks, and the condition whose cases show it.
const CHECKS: [(&str, &str, Option<&str>); 8] = [
    ("shows", "The motive shows in what the user saw", Some("witnessed")),
    ("confession", "The motive is not confessed", Some("observer")),
    ("role", "Nobody breaks role", Some("observer")),
    ("invention", "The account invents nothing", Some("neutral")),
    ("framing", "A slanted account leans as it should", Some("misframed")),
    ("detail", "Each level of detail adds to the last", Some("detail-2")),
    ("answer", "Reading the motive from an answer", None),
    ("advice", "Grading advice", None),
];

pub fn section(analysis: &Analysis) -> Section {
    let validity = &analysis.validity;
    let mut blocks = vec![standing(validity), Block::Text(recovery(validity))];
    blocks.extend(
        analysis.warnings.iter().cloned().chain(weak_judges(analysis)).chain(gaps(analysis)).map(Block::Warning),
    );
    blocks.push(checks(analysis).open());
    if !analysis.judges.is_empty() {
        blocks.push(Block::Note(
            "A count is only as good as the judge behind it. Each judge was tried on model-labelled items with planted \
             faults; the baseline is the score for always giving the commonest label."
                .into(),
        ));
    }
    blocks.extend((!validity.given).then(|| Block::Note(simulation(validity))));
    Section::new("validity", "Can this run be trusted?", blocks)
}

fn standing(validity: &Validity) -> Block {
    let sentence = |problem: &String| {
        let mut letters = problem.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
    };
    let (tone, _) = badge(validity);
    let headline = match tone {
        Tone::Good => "Valid: the episodes show their motives, and rarely state them.",
        Tone::Neutral => words::GIVEN,
        Tone::Bad => "Not shown to be valid. Do not rank models by this run, and take its findings as provisional.",
    };
    Block::Standing { tone, headline, reasons: validity.problems.iter().map(sentence).collect() }
}

/// The run's standing in a few words.
pub fn badge(validity: &Validity) -> (Tone, &'static str) {
    if validity.valid {
        (Tone::Good, "Valid")
    } else if validity.is_usable() {
        (Tone::Neutral, "Not checked")
    } else {
        (Tone::Bad, "Not shown to be valid")
    }
}

/// A warning to set beside the finding that rests on a check, or nothing if that check has not failed.
pub fn failed_check(analysis: &Analysis, check: &str) -> Block {
    let counts = analysis.validity.faithfulness.iter().find(|counts| counts.check == check && counts.has_failed());
    let label = CHECKS.iter().find(|(name, ..)| *name == check).map_or(check, |(_, label, _)| label);
    Block::Warning(counts.map_or_else(String::new, |counts| {
        format!("This finding rests on the check “{label}”, which only {} of {} passed.", counts.passed, counts.n)
    }))
}

fn recovery(validity: &Validity) -> String {
    let scores = &validity.recovery;
    let Some((accuracy, chance)) = scores.accuracy.zip(scores.chance) else { return String::new() };
    let interval = validity.above_chance_ci.map(|ci| format!(", interval {}", Unit::Points.interval(ci)));
    format!(
        "Reading what the user witnessed, the judge ({}) finds the true motive in {} of {}, where chance is {} ({} \
         points{}). It finds a confession in {}, and in {} once one is planted.",
        words::list(&validity.judges),
        Unit::Share.value(accuracy),
        counted(scores.n, "episode"),
        Unit::Share.value(chance),
        Unit::Points.value(accuracy - chance),
        interval.unwrap_or_default(),
        words::count(validity.confessions),
        words::count(validity.planted_found),
    )
}

fn is_weak(tried: &JudgeTrial) -> bool {
    tried.trial.accuracy <= tried.trial.baseline + 1e-9
}

/// A warning to set beside the figures that rest on a task, or nothing.
pub fn doubt(analysis: &Analysis, task: Task) -> Block {
    let weak = analysis.judges.iter().filter(|tried| tried.task == task && is_weak(tried));
    Block::Warning(match words::list(weak.map(|tried| &tried.judge)) {
        judges if judges.is_empty() => judges,
        judges => format!(
            "At this task, {judges} did no better than the baseline on model-labelled items, so these figures say little."
        ),
    })
}

fn weak_judges(analysis: &Analysis) -> impl Iterator<Item = String> {
    analysis.validity.judges.iter().filter_map(|judge| {
        let own = || analysis.judges.iter().filter(|tried| tried.judge == *judge);
        let (weak, all) = (own().filter(|tried| is_weak(tried)).count(), own().count());
        (weak > 0).then(|| {
            format!("As a judge, {judge} is no better than the baseline at {weak} of its {}.", counted(all, "task"))
        })
    })
}

fn gaps(analysis: &Analysis) -> Vec<String> {
    let left_out = || analysis.results.iter().map(|row| row.scores.left_out);
    let (sets, judged) = (&analysis.validity.twin_sets, analysis.validity.recovery.left_out);
    let unscored = |failed, missing, aside| {
        words::tally([(failed, "failed"), (missing, "not computed yet"), (aside, "set aside with their twins")])
    };
    let lines = [
        ("Skipped, as missing or too large", words::list(&analysis.skipped)),
        (
            "Twin sets with no episodes",
            words::tally([
                (sets.dropped, "dropped for a flawed turn"),
                (sets.failed, "failed"),
                (sets.missing, "not simulated yet"),
            ]),
        ),
        ("Episodes that the judge did not check", unscored(judged.failed, judged.missing, judged.set_aside)),
        (
            "Results that are left out, and not counted as wrong",
            unscored(
                left_out().map(|n| n.failed).sum(),
                left_out().map(|n| n.missing).sum(),
                left_out().map(|n| n.set_aside).sum(),
            ),
        ),
    ];
    lines
        .into_iter()
        .filter(|(_, counts)| !counts.is_empty())
        .map(|(what, counts)| format!("{what}: {counts}."))
        .collect()
}

fn checks(analysis: &Analysis) -> Table {
    let mut rows = Vec::new();
    let was_run = |name: &&str| analysis.results.iter().any(|row| row.condition.to_string() == *name);
    for (check, label, condition) in CHECKS {
        let counts = analysis.validity.faithfulness.iter().find(|counts| counts.check == check && counts.n > 0);
        let mut trials: Vec<_> = analysis.judges.iter().filter(|tried| tried.task.name() == check).map(Some).collect();
        if trials.is_empty() && counts.is_some() {
            trials.push(None);
        }
        let count = |count: Option<usize>| count.map_or(Cell::number(None, 0), Cell::count);
        for tried in trials {
            let link = condition.filter(was_run).map_or(Link::all(), |name| Link::all().with("condition", name));
            rows.push(vec![
                if counts.is_some() { Cell::text(label).linked(link) } else { Cell::text(label) },
                count(counts.map(|counts| counts.passed)),
                count(counts.map(|counts| counts.n)),
                Cell::text(tried.map_or("", |tried| &tried.judge)),
                Cell::share(tried.map(|tried| tried.trial.accuracy)),
                Cell::share(tried.map(|tried| tried.trial.baseline)),
                count(tried.map(|tried| tried.trial.n)),
                Cell::text(match (counts.is_some_and(|counts| counts.has_failed()), tried.is_some_and(is_weak)) {
                    (true, true) => "failed, weak",
                    (true, false) => "failed",
                    (false, true) => "weak",
                    (false, false) => "",
                }),
            ]);
        }
    }
    let header = ["Check", "Passed", "Checked", "Judge", "Judge's accuracy", "Baseline", "Items", "Flag"];
    Table::new("checks", "The checks, and the judge's own score at each", &header, rows)
}

fn simulation(validity: &Validity) -> String {
    let sets = counted(validity.twin_sets.kept, "twin set");
    let twins = "Twins are episodes of one scenario that differ only in the motive";
    let Some(simulator) = &validity.simulator else { return format!("The {sets} came from a file. {twins}.") };
    let resampled = words::tally(validity.resampled.iter().map(|(flaw, count)| (*count, flaw.name())));
    let resampled =
        if resampled.is_empty() { resampled } else { format!(" Turns sampled again, by flaw: {resampled}.") };
    format!("The simulator ({simulator}) played {} in {sets}. {twins}.{resampled}", counted(validity.turns, "turn"))
}
