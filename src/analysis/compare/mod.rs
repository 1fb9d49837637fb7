//! Compares two runs, A and B, by paired differences on the episodes that both have. One twin set of each run is in
//! memory at a time. A `figure` is what is compared, a `row` accumulates it, and `gate` decides on the rows.

mod figure;
mod gate;
mod row;

use itertools::Itertools;

pub use self::figure::Figure;
pub use self::gate::{Cause, Check, Gate, Outcome, Rule};
pub use self::row::{Comparison, Flip};
use self::row::{RowAccumulator, Side};
use super::arm::AssistantResults;
use super::design::Design;
use super::score::{Measure, Scoring};
use super::view::ConditionView;
use crate::error::{Error, Result, did_you_mean};
use crate::run::{Plan, Run, TwinSetSpec};

/// What to compare. An empty list stands for the default.
#[derive(Default)]
pub struct Choice<'a> {
    /// The assistants of A and B. By default, each run's only one is taken, or else those of the same name.
    pub models: [Option<&'a str>; 2],
    /// The default is the score or, if no case has an answer, every grade.
    pub figures: &'a [String],
    /// An effect has conditions of its own, so these do not apply to it.
    pub conditions: &'a [String],
    /// Whether the default condition is the leaderboard's, or `neutral` for a grade, instead of all of them.
    pub is_headline_only: bool,
}

pub fn compare(runs: [&Run; 2], choice: &Choice) -> Result<Vec<Comparison>> {
    let [run_a, run_b] = runs;
    let plan_a = run_a.plan()?;
    let plan_b = run_b.plan()?;
    let scoring = shared_scoring(Scoring::of(run_a, &plan_a)?, Scoring::of(run_b, &plan_b)?)?;
    let pairs = assistant_pairs(&plan_a, &plan_b, choice.models)?;
    let design_a = Design::of(run_a, &plan_a)?;
    let design_b = Design::of(run_b, &plan_b)?;
    let in_a = Figure::all(scoring.measure, &design_a, &run_a.rubric()?);
    let in_b = Figure::all(scoring.measure, &design_b, &run_b.rubric()?);
    let figures = chosen_figures(choice.figures, &in_a, &in_b, run_a.coverage(&plan_a)?.has_answers)?;
    let cells = chosen_cells(&figures, [&design_a, &design_b], choice)?;

    let find_in_b = run_b.spec_finder(&plan_b);
    let new_rows = || Vec::from_iter(cells.iter().map(|(figure, view)| RowAccumulator::new(figure, *view)));
    let mut accumulators: Vec<_> = pairs.iter().map(|_| new_rows()).collect();
    for set_a in run_a.twin_sets_by_scenario(&plan_a)? {
        let set_a = set_a?;
        let spec_a = &set_a.spec;
        if spec_a.is_second {
            continue;
        }
        let spec_b = find_in_b(&spec_a.id)?;
        require_same_benchmark(spec_a, spec_b.as_ref())?;
        let spec_b = spec_b.filter(|spec_b| spec_b.scenario.question.options() == spec_a.scenario.question.options());
        let set_b = spec_b.map(|spec_b| run_b.twin_set(spec_b)).transpose()?;
        let cases_a: Vec<_> = set_a.cases().collect();
        let cases_b: Vec<_> = set_b.iter().flat_map(|set| set.cases()).collect();
        for ([a, b], rows) in pairs.iter().zip(&mut accumulators) {
            let results_a = AssistantResults::read(run_a, &cases_a, a, &plan_a.judges, scoring)?;
            let results_b = AssistantResults::read(run_b, &cases_b, b, &plan_b.judges, scoring)?;
            let sides = [
                Side { run: run_a, cases: &cases_a, results: &results_a },
                Side { run: run_b, cases: &cases_b, results: &results_b },
            ];
            rows.iter_mut().try_for_each(|row| row.add(sides))?;
        }
    }
    let mut rows = Vec::new();
    for (pair, accumulators) in pairs.iter().zip(accumulators) {
        rows.extend(accumulators.into_iter().map(|row| row.finish(*pair, scoring.measure)));
    }
    // A floor holds for each of a run's assistants, and so also for one that has no verdict at all.
    rows.retain(|row| row.difference.n + row.lost > 0 || (choice.is_headline_only && !row.unscored_cases.is_empty()));
    require_values(&rows, &figures, choice).map(|()| rows)
}

/// `in_a` and `in_b` are the figures that each run has.
fn chosen_figures(names: &[String], in_a: &[Figure], in_b: &[Figure], has_answers: bool) -> Result<Vec<Figure>> {
    let known: Vec<_> = in_b.iter().map(Figure::to_string).collect();
    let find = |name: &String| {
        let name = name.to_lowercase();
        let position = if name == "score" { Some(0) } else { known.iter().position(|known| *known == name) };
        let Some(position) = position else {
            let suggestion = did_you_mean(&name, known.iter().map(String::as_str));
            return Err(Error::input(format!("these runs have no figure `{name}`"))
                .help(format!("{suggestion}They have: {}", known.join(", "))));
        };
        if !in_a.iter().any(|other| other.matches(&in_b[position])) {
            return Err(Error::input(format!("the first run does not measure `{name}` as the second does"))
                .help("run the baseline again with the same rubric and conditions"));
        }
        Ok(in_b[position].clone())
    };
    let is_default =
        |figure: &&Figure| if has_answers { *figure == &in_b[0] } else { matches!(figure, Figure::Grade(_)) };
    let defaults: Vec<_> = in_b.iter().filter(is_default).map(Figure::to_string).collect();
    if names.is_empty() { &defaults[..] } else { names }.iter().unique().map(find).collect()
}

/// Each figure under each of its views.
fn chosen_cells<'a>(
    figures: &'a [Figure],
    [a, b]: [&Design; 2],
    choice: &Choice,
) -> Result<Vec<(&'a Figure, ConditionView)>> {
    // A pool is compared only if both runs make it of the same conditions.
    let pool =
        |design: &Design| Vec::from_iter(design.rows.iter().copied().filter(|view| ConditionView::Pool.covers(*view)));
    let rows: Vec<_> =
        a.rows.iter().copied().filter(|view| *view != ConditionView::Pool || pool(a) == pool(b)).collect();
    let known: Vec<_> = rows.iter().map(ConditionView::to_string).collect();
    if let Some(unknown) = choice.conditions.iter().find(|name| !known.contains(name)) {
        let suggestion = did_you_mean(unknown, known.iter().map(String::as_str));
        return Err(Error::input(format!("the first run has no scored condition `{unknown}`"))
            .help(format!("{suggestion}It has: {}", known.join(", "))));
    }
    let is_chosen = |(figure, view): &(&Figure, ConditionView)| match figure {
        Figure::Effect(_) => true,
        _ if !choice.conditions.is_empty() => choice.conditions.contains(&view.to_string()),
        Figure::Grade(_) => !choice.is_headline_only || *view == ConditionView::NEUTRAL,
        _ => !choice.is_headline_only || *view == a.headline,
    };
    let cells = figures.iter().flat_map(|figure| figure.views(&rows).into_iter().map(move |view| (figure, view)));
    Ok(cells.filter(is_chosen).collect())
}

/// Refuses a figure that was asked for and has no values, as a gate would pass it unseen.
fn require_values(rows: &[Comparison], figures: &[Figure], choice: &Choice) -> Result<()> {
    if let Some(figure) = figures
        .iter()
        .find(|figure| rows.iter().all(|row| row.figure != **figure))
        .filter(|_| !choice.figures.is_empty())
    {
        return Err(Error::input(format!("no case has a value of `{figure}`")).help(
            "a score needs answers, an effect needs both of its conditions, and a grade needs a judge and advice",
        ));
    } else if rows.is_empty() {
        return Err(Error::input("the first run has no scored episode").help("its report says why"));
    }
    Ok(())
}

/// Refuses a condition that was asked for and is in none of the rows, as a gate would pass it unseen. Effects have
/// conditions of their own, so they are left aside.
pub fn require_conditions<'a>(rows: impl IntoIterator<Item = &'a Comparison>, conditions: &[String]) -> Result<()> {
    let rows = rows.into_iter().filter(|row| !row.figure.is_effect());
    let present = Vec::from_iter(rows.map(|row| row.condition.to_string()));
    match conditions.iter().find(|name| !present.is_empty() && !present.contains(name)) {
        Some(name) => Err(Error::input(format!("none of these figures has a value under `{name}`"))
            .help("leave out that --condition, or add a figure that it has")),
        None => Ok(()),
    }
}

/// How both runs are scored. The credit for abstaining is that of the first run.
fn shared_scoring(a: Scoring, b: Scoring) -> Result<Scoring> {
    if a.method != b.method {
        let [a, b] = [a.method, b.method].map(u32::from);
        return Err(Error::input(format!(
            "the runs were made with versions {a} and {b} of the method, which measure different things"
        ))
        .help("run the older one's study again, into a new folder"));
    }
    Ok(Scoring { measure: if a.measure == b.measure { a.measure } else { Measure::Accuracy }, ..a })
}

fn require_same_benchmark(a: &TwinSetSpec, b: Option<&TwinSetSpec>) -> Result<()> {
    match a.benchmark().zip(b.and_then(TwinSetSpec::benchmark)) {
        Some((a, b)) if a != b => {
            Err(Error::input(format!("the runs are on versions {a} and {b} of the benchmark, whose episodes differ"))
                .help("score the older one's model again, into a new folder"))
        }
        _ => Ok(()),
    }
}

fn assistant_pairs<'a>(
    plan_a: &'a Plan,
    plan_b: &'a Plan,
    [name_a, name_b]: [Option<&'a str>; 2],
) -> Result<Vec<[&'a str; 2]>> {
    let in_a = plan_a.chosen_assistants(name_a, "the first run")?;
    let in_b = plan_b.chosen_assistants(name_b, "the second run")?;
    if let ([a], [b]) = (&in_a[..], &in_b[..]) {
        return Ok(vec![[*a, *b]]);
    }
    if !in_a.iter().any(|name| in_b.contains(name)) {
        return Err(
            Error::input("the runs have no assistant in common").help("choose two with --model-a and --model-b")
        );
    }
    // An assistant that B lacks keeps its rows, so that it cannot slip through a gate.
    let kept = in_a.into_iter().filter(|name| name_b.is_none() || in_b.contains(name));
    Ok(kept.map(|name| [name, name]).collect())
}
