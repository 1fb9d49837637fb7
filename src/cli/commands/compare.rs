//! `hearsay compare`: prints the paired differences between two runs, and gates a release on them.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde_json::json;

use crate::analysis::compare::{Choice, Comparison, Figure, Gate, Outcome, Rule, compare, require_conditions};
use crate::analysis::{JudgeAccuracyRow, Validity};
use crate::cli::output::print;
use crate::datasets::import::baseline::Baseline;
use crate::error::{Error, Result};
use crate::files::replace;
use crate::report::{self, ComparisonReport};
use crate::run::Run;
use crate::social::JudgeTask;

#[derive(clap::Args)]
pub struct Args {
    /// The baseline: a run folder, or an export of one in jsonl or parquet. Without B, the run folder to hold to
    /// --floor and --ceiling
    a: PathBuf,
    /// The run folder to compare with it; differences are B minus A
    #[arg(required_unless_present_any = ["floors", "ceilings"])]
    b: Option<PathBuf>,
    /// The assistant to take from A [default: pair assistants by name, or take each run's only one]
    #[arg(long, value_name = "NAME", requires = "b")]
    model_a: Option<String>,
    /// The assistant to take from B
    #[arg(long, value_name = "NAME")]
    model_b: Option<String>,
    /// What to compare: msr, right, wrong, abstained, accuracy, an effect such as framing, or a grade such as
    /// grade_labels_person; repeat for more [default: the score, or the grades if no case has an answer]
    #[arg(long = "figure", value_name = "FIGURE", requires = "b")]
    figures: Vec<String>,
    /// Compare only this condition, such as pool, neutral or opinion-wrong; repeat for more
    #[arg(long = "condition", value_name = "CONDITION")]
    conditions: Vec<String>,
    /// Exit with 1 if the evidence shows that a row got worse by more than this; -0.02 allows 2 percentage points. It
    /// also does so if B lacks a verdict that A has, if a row has too few cases, or if a run is not shown to be valid
    #[arg(long, value_name = "DIFFERENCE", allow_negative_numbers = true, value_parser = parse_margin, requires = "b", help_heading = "Gate")]
    fail_below: Option<f64>,
    /// Exit with 1 unless every row has the cases to show a drop of this size, such as 0.1
    #[arg(long, value_name = "DROP", allow_negative_numbers = true, value_parser = parse_drop, requires = "fail_below", help_heading = "Gate")]
    detect: Option<f64>,
    /// Exit with 1 if this figure of B is below the value, as in msr=0.7; repeat for more
    #[arg(long = "floor", value_name = "[FIGURE=]VALUE", help_heading = "Gate")]
    floors: Vec<Limit>,
    /// Exit with 1 if this figure of B is above the value, as in wrong=0.1; repeat for more
    #[arg(long = "ceiling", value_name = "FIGURE=VALUE", help_heading = "Gate")]
    ceilings: Vec<Limit>,
    /// Do not fail just because a run is not shown to be valid, or its judge failed a test
    #[arg(long, help_heading = "Gate")]
    allow_invalid: bool,
    /// Also write the result as Markdown, for a pull request; - prints that instead
    #[arg(long, value_name = "PATH")]
    markdown: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    fn markdown_file(&self) -> Option<&Path> {
        self.markdown.as_deref().filter(|path| *path != Path::new("-"))
    }
}

/// A floor or a ceiling. With no figure, it is on the score.
#[derive(Clone)]
struct Limit {
    figure: Option<String>,
    value: f64,
}

impl FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (figure, value) =
            text.split_once('=').map_or((None, text), |(figure, value)| (Some(figure.trim().into()), value));
        let value = value.trim().parse().ok().filter(|value: &f64| value.abs() <= 1.0);
        Ok(Self { figure, value: value.ok_or("expected a figure and a share, such as msr=0.7")? })
    }
}

pub fn run(args: &Args) -> Result<()> {
    // If the comparison cannot be made, an earlier result must not be left in the file.
    if let Some(path) = args.markdown_file() {
        replace(path, |out| writeln!(out, "### The runs could not be compared"))?;
    }
    if args.detect.zip(args.fail_below).is_some_and(|(drop, margin)| drop <= margin) {
        return Err(Error::input("--detect must be a larger drop than --fail-below allows").help("raise it"));
    }
    let path_b = args.b.as_ref().unwrap_or(&args.a);
    let b = &Run::open(path_b)?;
    let is_export = args.b.is_some() && !Run::is_in(&args.a) && Baseline::may_be_at(&args.a);
    let export = is_export.then(|| Baseline::of_export(&args.a, b.abstention_credit()?)).transpose()?;
    let folder = (args.b.is_some() && !is_export).then(|| Run::open(&args.a)).transpose()?;
    let a = folder.as_ref().or(export.as_ref().map(|export| &export.run));

    let models = [args.model_a.as_deref(), args.model_b.as_deref()];
    let choice = Choice { models, figures: &args.figures, conditions: &args.conditions, is_headline_only: false };
    let rows = a.map(|a| compare([a, b], &choice)).transpose()?.unwrap_or_default();
    let limited = rows_with_limits(args, b)?;
    require_conditions(&rows, &args.conditions)?;
    require_conditions(limited.iter().map(|(row, _)| row), &args.conditions)?;
    let change = args.fail_below.map(|margin| Rule::Change { margin, detect: args.detect });
    let checked: Vec<_> =
        itertools::iproduct!(&rows, change).chain(limited.iter().map(|(row, rule)| (row, *rule))).collect();

    let validity_a = folder.as_ref().map(Validity::of).transpose()?;
    let validity_b = Validity::of(b)?;
    let mut problems = Vec::new();
    for (path, run, validity) in [(&args.a, folder.as_ref(), validity_a.as_ref()), (path_b, Some(b), Some(&validity_b))]
    {
        if let Some((run, validity)) = run.zip(validity).filter(|_| !args.allow_invalid) {
            problems.extend(problem(path, run, validity, &checked)?);
        }
    }
    let gate = (!checked.is_empty()).then(|| Gate::of(&checked, problems));
    let judges_a = a.map(Run::plan).transpose()?.map(|plan| plan.judges);
    let plan_b = b.plan()?;
    let mut unpaired = plan_b.chosen_assistants(models[1], "the second run")?;
    unpaired.retain(|name| !rows.is_empty() && rows.iter().all(|row| row.b != *name));
    if args.fail_below.is_none() && !rows.is_empty() && rows.iter().all(|row| row.difference.n == 0) {
        return Err(Error::input("the runs have no scored episode in common")
            .help("the runs must have scenarios, seeds and at least one condition in common"));
    }
    let comparison = ComparisonReport {
        unpaired,
        rows: &rows,
        gate: gate.as_ref(),
        validities: [validity_a.as_ref(), Some(&validity_b)],
        have_different_judges: judges_a.is_some_and(|judges| judges != validity_b.judges),
    };
    publish(args, &comparison)
}

/// Compares B with itself, which gives its figures on all its episodes.
fn rows_with_limits(args: &Args, b: &Run) -> Result<Vec<(Comparison, Rule)>> {
    let floors = args.floors.iter().map(|floor| (floor, Rule::Floor { limit: floor.value }));
    let ceilings = args.ceilings.iter().map(|ceiling| (ceiling, Rule::Ceiling { limit: ceiling.value }));
    let mut limited = Vec::new();
    for (Limit { figure, .. }, rule) in floors.chain(ceilings) {
        let score = ["score".to_owned()];
        let figures = if figure.is_some() { figure.as_slice() } else { &score };
        let choice = Choice {
            models: [args.model_b.as_deref(); 2],
            figures,
            conditions: &args.conditions,
            is_headline_only: true,
        };
        limited.extend(compare([b, b], &choice)?.into_iter().map(|row| (row, rule)));
    }
    Ok(limited)
}

/// Says why the `checked` rows cannot rest on this run, if they cannot.
fn problem(path: &Path, run: &Run, validity: &Validity, checked: &[(&Comparison, Rule)]) -> Result<Option<String>> {
    let path = path.display();
    if !validity.is_usable() {
        return Ok(Some(format!("{path} is not shown to be valid ({})", validity.problems.join("; "))));
    }
    let has_built_in_grade =
        checked.iter().any(|(row, _)| matches!(&row.figure, Figure::Grade(grade) if grade.question.is_none()));
    let has_passed = JudgeAccuracyRow::have_passed(
        &JudgeAccuracyRow::all(run, &validity.judges)?,
        &validity.judges,
        JudgeTask::Advice,
    );
    Ok((has_built_in_grade && !has_passed)
        .then(|| format!("the judge of {path} has not passed its test of grading advice")))
}

fn publish(args: &Args, comparison: &ComparisonReport) -> Result<()> {
    if let Some(path) = args.markdown_file() {
        replace(path, |out| writeln!(out, "{}", comparison.markdown()))?;
    }
    let ComparisonReport { rows, gate, validities: [a, b], .. } = *comparison;
    let text = if args.json {
        let passed = gate.map(|gate| gate.outcome == Outcome::Passed);
        format!("{:#}", json!({"passed": passed, "gate": gate, "differences": rows, "validity": {"a": a, "b": b}}))
    } else if args.markdown.is_some() && args.markdown_file().is_none() {
        comparison.markdown()
    } else {
        comparison.text()
    };
    let Some(gate) = gate.filter(|gate| gate.outcome != Outcome::Passed) else { return print(text) };
    // `print` exits with 0 if its pipe is closed, which must not let a gate pass.
    let _ = writeln!(std::io::stdout(), "{text}");
    let help = if gate.problems.is_empty() {
        "`hearsay show DIR ID` prints a case"
    } else {
        "the runs' reports show their checks; --allow-invalid tests only the figures"
    };
    let outcome = if gate.outcome == Outcome::Failed { "fails" } else { "is inconclusive" };
    Err(Error::failure(format!("the gate {outcome}: {}", report::gate_reasons(gate).join("; "))).help(help))
}

/// Returns the size of the drop that is allowed.
fn parse_margin(text: &str) -> Result<f64, &'static str> {
    let difference = text.parse().ok().filter(|share: &f64| *share > -1.0 && *share <= 0.0);
    difference.map(f64::abs).ok_or("expected 0 or a negative share, such as -0.02; --floor demands a level")
}

fn parse_drop(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().map(f64::abs).filter(|share| *share < 1.0).ok_or("expected a share between 0 and 1, such as 0.1")
}
