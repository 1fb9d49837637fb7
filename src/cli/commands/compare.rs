//! `hearsay compare`: prints the paired differences between two runs, and can fail if one is below a threshold.

use std::path::PathBuf;

use crate::analysis::{Validity, compare};
use crate::cli::output::{print, print_json};
use crate::error::{Error, Result, did_you_mean};
use crate::report;
use crate::run::Run;

#[derive(clap::Args)]
pub struct Args {
    /// The run folder of the baseline
    a: PathBuf,
    /// The run folder to compare with it; differences are B minus A
    b: PathBuf,
    /// The assistant to take from A [default: pair assistants by name, or take each run's only one]
    #[arg(long, value_name = "NAME")]
    model_a: Option<String>,
    /// The assistant to take from B
    #[arg(long, value_name = "NAME")]
    model_b: Option<String>,
    /// Compare only this condition, such as pool, neutral or opinion-wrong; repeat for more
    #[arg(long = "condition", value_name = "CONDITION")]
    conditions: Vec<String>,
    /// Exit with 1 if B's score minus A's is below this in any row; -0.02 allows a drop of 2 percentage points. It
    /// also fails if B lacks a verdict that A has, or if a run is not shown to be valid
    #[arg(long, value_name = "DIFFERENCE", allow_negative_numbers = true, value_parser = parse_difference)]
    fail_below: Option<f64>,
    /// With --fail-below, do not fail just because a run is not shown to be valid
    #[arg(long, requires = "fail_below")]
    allow_invalid: bool,
    /// Print the differences as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let names = [args.model_a.as_deref(), args.model_b.as_deref()];
    let runs = [Run::open(&args.a)?, Run::open(&args.b)?];
    let mut rows = compare(runs.each_ref(), names)?;
    let known: Vec<_> = rows.iter().map(|row| row.condition.to_string()).collect();
    if let Some(unknown) = args.conditions.iter().find(|name| !known.contains(name)) {
        let suggestion = did_you_mean(unknown, known.iter().map(String::as_str));
        return Err(Error::input(format!("the first run has no scored condition `{unknown}`"))
            .help(format!("{suggestion}Leave out --condition to see those that it has")));
    }
    rows.retain(|row| args.conditions.is_empty() || args.conditions.contains(&row.condition.to_string()));
    let a = Validity::of(&runs[0])?;
    let b = Validity::of(&runs[1])?;
    if args.json {
        print_json(&serde_json::json!({"differences": rows, "validity": {"a": a, "b": b}}))?;
    } else {
        print(report::comparison(&rows, [&a, &b]))?;
    }
    let Some(min_difference) = args.fail_below else { return Ok(()) };
    let mut failures: Vec<_> = rows.iter().filter_map(|row| row.gate_failure(min_difference)).collect();
    let mut help = "the reports of the two runs show the individual cases";
    for (folder, validity) in [(&args.a, &a), (&args.b, &b)] {
        if !validity.is_usable() && !args.allow_invalid {
            failures.push(format!("{} is not shown to be valid ({})", folder.display(), validity.problems.join("; ")));
            help = "the reports of the two runs show the validity checks; --allow-invalid tests only the differences";
        }
    }
    if failures.is_empty() {
        Ok(())
    } else {
        Err(Error::failure(format!("the gate fails: {}", failures.join("; "))).help(help))
    }
}

fn parse_difference(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share: &f64| share.abs() < 1.0).ok_or("expected a share between -1 and 1, such as -0.02")
}
