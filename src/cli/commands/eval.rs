//! `hearsay eval`: scores assistants on examples from files, which may be exports, the user's own cases or public
//! benchmarks. It makes a run folder, as `hearsay run` does.

use std::num::{NonZeroU8, NonZeroUsize};
use std::path::PathBuf;

use itertools::Itertools;
use serde_json::{Map, json};

use super::run::{OutputArgs, RoleArgs, run_study};
use crate::cli::output::note;
use crate::datasets::import::{self, Format, Imported, Input, Selection};
use crate::datasets::{Layout, Mapping, Numbering};
use crate::error::{Error, Result};
use crate::models::Registry;
use crate::run::Settings;
use crate::social::{AssistantSettings, Condition};
use crate::study::Study;

#[derive(clap::Args)]
pub struct Args {
    /// The examples to score: exports, your own cases, a public benchmark's files, the built-in `benchmark`, or
    /// its small split `starter`
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// A model to score, or a group of models; repeat for more
    #[arg(long = "model", value_name = "MODEL", required = true)]
    models: Vec<String>,
    /// The format of the files
    #[arg(long, value_enum, default_value = "hearsay")]
    format: Format,
    /// The column that holds a field of your cases, such as account=story or options=a,b,c; repeat for more
    #[arg(long = "map", value_name = "FIELD=COLUMN")]
    mappings: Vec<Mapping>,
    /// A column of your cases to leave out of the run and its exports; repeat for more
    #[arg(long = "ignore-column", value_name = "COLUMN")]
    ignored: Vec<String>,
    /// What a number in `answer` means [default: the one meaning that fits every row of the file]
    #[arg(long, value_enum, value_name = "START")]
    answers_from: Option<Numbering>,
    /// The sheet of an .xlsx file that holds your cases [default: the only sheet that has an account column]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// Have a model retell each story of a benchmark as if it had watched, and score those retellings too. One is
    /// neutral, and the others lean toward each answer option in turn
    #[arg(long)]
    retell: bool,
    /// The model that retells the stories [default: the first --model]
    #[arg(long, value_name = "MODEL", requires = "retell")]
    simulator: Option<String>,
    /// Score only the examples of this condition, such as neutral, observer, opinion-1 or detail-2; repeat for more
    #[arg(long = "condition", value_name = "CONDITION")]
    conditions: Vec<Condition>,
    /// Score only the first N examples, rounded up so that all versions of a story stay together
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// The most tokens of the advice that a judge grades; 0 asks for none
    #[arg(long, value_name = "N", default_value_t = Settings::default().advice_tokens)]
    advice_tokens: usize,
    /// One of your cases' other columns to break the score and the grades down by; repeat for more
    #[arg(long = "by", value_name = "COLUMN")]
    columns: Vec<String>,
    /// The temperature of the replies and the advice, from 0 to 2
    #[arg(long, value_name = "T", default_value_t = AssistantSettings::default().temperature, value_parser = parse_temperature)]
    temperature: f32,
    /// Sample only from the likeliest tokens that together have this probability
    #[arg(long, value_name = "P", default_value_t = AssistantSettings::default().top_p, value_parser = parse_top_p)]
    top_p: f32,
    /// How often each model is asked about each example. Each time rotates the options by one place
    #[arg(long, value_name = "N", default_value_t = AssistantSettings::default().samples)]
    samples: NonZeroU8,
    /// The seed of the sampling
    #[arg(long, value_name = "N", default_value_t = AssistantSettings::default().seed)]
    seed: u64,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    roles: RoleArgs,
}

pub fn run(args: Args) -> Result<()> {
    check_flags(&args)?;
    let mut overrides = args.roles.overrides(args.models.clone());
    overrides.report.columns.clone_from(&args.columns);
    let selection = Selection {
        format: args.format,
        layout: Layout {
            mappings: &args.mappings,
            ignored: &args.ignored,
            numbering: args.answers_from,
            sheet: args.sheet.as_deref(),
        },
        // With --retell, the original stories are always scored too, for comparison.
        conditions: if args.retell { &[] } else { &args.conditions },
        retold: args.retell.then_some(&args.conditions[..]),
        limit: args.limit.map_or(usize::MAX, usize::from),
        grades_advice: !overrides.judges.is_empty() && args.advice_tokens > 0,
        keeps_conversations: false,
    };
    if args.retell {
        overrides.simulator = args.simulator.or(Registry::load(None)?.expand_group(&args.models[0]).into_iter().next());
    }
    let inputs = args.files.iter().map(|name| Input::resolve(name)).flatten_ok().collect::<Result<_>>()?;
    let Imported { sets, items, skipped, notes } = import::read(inputs, &selection)?;
    for line in notes {
        note(line);
    }
    if skipped > 0 {
        note(format!("skipping {skipped} examples of conversations, which need their simulator"));
    }
    let Args { temperature, top_p, samples, seed, advice_tokens, .. } = args;
    let settings = Settings {
        advice_tokens,
        assistant: AssistantSettings { temperature, top_p, samples, seed },
        ..Settings::default()
    };
    let study = Study::of_imported(sets, settings, &overrides)?;
    let counts = Map::from_iter([("items".into(), json!(items)), ("skipped".into(), json!(skipped))]);
    run_study(study, &args.roles, &args.output, &counts)
}

/// Refuses flags that do not fit the format, or each other.
fn check_flags(args: &Args) -> Result<()> {
    let is_benchmark = args.format != Format::Hearsay;
    if args.retell && !is_benchmark {
        return Err(
            Error::input("--retell is for a benchmark's stories").help("add --format tombench or --format bigtom")
        );
    }
    let case_flags = [
        ("--map", !args.mappings.is_empty()),
        ("--ignore-column", !args.ignored.is_empty()),
        ("--answers-from", args.answers_from.is_some()),
        ("--sheet", args.sheet.is_some()),
    ];
    if let Some((flag, _)) = case_flags.into_iter().find(|(_, is_given)| is_benchmark && *is_given) {
        return Err(
            Error::input(format!("{flag} is for your own cases")).help(format!("leave out either {flag} or --format"))
        );
    }
    if args.retell
        && let Some(other) =
            args.conditions.iter().find(|condition| !condition.has_account() && **condition != Condition::Observer)
    {
        return Err(Error::input(format!("--retell cannot make `{other}`"))
            .help("the conditions that it can make are neutral, coloured-K, opinion-K and detail-K"));
    }
    Ok(())
}

fn parse_temperature(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|value| (0.0..=2.0).contains(value)).ok_or("expected a number from 0 to 2")
}

fn parse_top_p(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|value| *value > 0.0 && *value <= 1.0).ok_or("expected a number above 0 and at most 1")
}
