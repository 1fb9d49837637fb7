//! `hearsay scenarios`: list the built-in scenarios, check and lint files, and start new ones from
//! a template or with a model.

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use clap::builder::PossibleValuesParser;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::cli::engine_args::EngineArgs;
use crate::cli::output::{note, print, print_json};
use crate::cli::progress::StageProgress;
use crate::error::{Error, Result};
use crate::files::{UserFile, has_extension};
use crate::models::ModelName;
use crate::report::{printable, table};
use crate::runtime::Models;
use crate::scenario::generate::{CATEGORIES, MIN_CALLS_PER_DRAFT, OutputFolder, Request, Summary};
use crate::scenario::{Scenario, library, lint};

/// A description goes into most prompts of a draft.
const MAX_PRODUCT_CHARS: usize = 4000;

#[derive(clap::Subcommand)]
pub enum Scenarios {
    /// List the built-in scenarios
    List {
        /// Print the scenarios as JSON
        #[arg(long)]
        json: bool,
    },
    /// Check and lint scenario files without running them
    Check {
        /// Scenario files, folders of them, or built-in names [default: every built-in scenario]
        #[arg(value_name = "SCENARIO")]
        entries: Vec<String>,
        /// Exit with status 2 if there are lints
        #[arg(long)]
        strict: bool,
        /// Print the valid scenarios and their lints as JSON
        #[arg(long)]
        json: bool,
    },
    /// Write a commented scenario template
    New {
        /// The .toml file to create [default: standard output]
        path: Option<PathBuf>,
    },
    /// Play scenarios with no assistant and no judge, and print the episodes
    Simulate(super::simulate::Args),
    /// Have a model write new scenarios
    Generate(GenerateArgs),
}

#[derive(clap::Args)]
pub struct GenerateArgs {
    /// The kind of hidden state in which the motives differ [default with --product: each kind in turn]
    #[arg(long, value_parser = PossibleValuesParser::new(CATEGORIES), required_unless_present = "product")]
    category: Option<String>,
    /// The topic: work, family, friendship, dating, money, career, customers, negotiation, or any other text
    /// [default with --product: the name of its file]
    #[arg(long, value_parser = parse_domain, required_unless_present = "product")]
    domain: Option<String>,
    /// A text file that describes your product and its users. The scenarios are about matters that they would bring
    #[arg(long, value_name = "FILE")]
    product: Option<PathBuf>,
    /// The model that writes: a name from `hearsay models list`, a hub id, a folder or a GGUF file
    #[arg(long)]
    model: String,
    /// How many scenarios to add
    #[arg(long, value_name = "N")]
    count: NonZeroU16,
    /// The folder for the new files. Scenarios already in it are kept, and duplicates of them are rejected
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The sampling seed. A different seed gives different scenarios
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Give up after N drafts for each scenario requested
    #[arg(long, value_name = "N", default_value = "5")]
    attempts: NonZeroU16,
    /// Print the new files' paths and the counts of drafts as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn run(command: &Scenarios) -> Result<()> {
    match command {
        Scenarios::Simulate(args) => super::simulate::run(args),
        Scenarios::List { json: true } => print_json(&library::all()?.iter().map(to_json).collect::<Vec<_>>()),
        Scenarios::List { json: false } => list(&library::all()?),
        Scenarios::Check { entries, strict, json } => check(entries, *strict, *json),
        Scenarios::New { path } => write_template(path.as_deref()),
        Scenarios::Generate(args) => generate(args),
    }
}

/// Lists the valid scenarios, warns of their lints, and reports the error of every invalid one.
fn check(entries: &[String], strict: bool, json: bool) -> Result<()> {
    let found = match entries {
        [] => vec![library::built_in()],
        _ => entries.iter().map(|entry| library::find(entry, Path::new(""))).collect(),
    };
    let mut valid = Vec::new();
    let mut errors = Vec::new();
    for sources in found {
        let sources = match sources {
            Ok(sources) => sources,
            Err(error) => {
                errors.push(error);
                continue;
            }
        };
        for (name, file) in sources {
            match Scenario::parse(&name, &file).and_then(|scenario| Ok((scenario, lint::check(&file)?))) {
                Ok(checked) => valid.push(checked),
                Err(error) => errors.push(error),
            }
        }
    }
    if json {
        let with_lints = |(scenario, lints): &(Scenario, Vec<lint::Lint>)| {
            let mut fields = to_json(scenario);
            fields["lints"] = json!(lints);
            fields
        };
        print_json(&valid.iter().map(with_lints).collect::<Vec<_>>())?;
    } else if !valid.is_empty() {
        list(valid.iter().map(|(scenario, _)| scenario))?;
    }
    let lints: Vec<_> = valid.iter().flat_map(|(_, lints)| lints).collect();
    for lint in &lints {
        note(printable(&format!("warning: {lint}")));
    }
    Error::all(errors.into_iter().map(Err::<(), _>), "scenarios are broken")?;
    if strict && !lints.is_empty() {
        return Err(Error::input(format!("--strict allows no lints, and found {}", lints.len()))
            .help("the scenarios can be run as they are; docs/scenarios.md explains each lint"));
    }
    Ok(())
}

fn to_json(scenario: &Scenario) -> Value {
    let Scenario { name, title, category, domain, question, premise, .. } = scenario;
    json!({
        "name": name, "title": title, "category": category, "domain": domain,
        "scenes": premise.scenes.len(), "question": question.text, "motives": question.motives,
    })
}

fn list<'a>(scenarios: impl IntoIterator<Item = &'a Scenario>) -> Result<()> {
    let row = |scenario: &Scenario| {
        let Scenario { name, category, domain, question, .. } = scenario;
        [name, category, domain, &question.motives.len().to_string(), &question.text].map(String::clone)
    };
    print(table(["name", "category", "domain", "motives", "question"], scenarios.into_iter().map(row)))
}

fn write_template(path: Option<&Path>) -> Result<()> {
    let Some(path) = path.filter(|path| *path != Path::new("-")) else { return print(library::TEMPLATE.trim_end()) };
    if !has_extension(path, "toml") {
        return Err(Error::in_file(path, "a scenario file needs a name that ends in .toml")
            .help("name it like my-scenario.toml"));
    }
    if !library::create_new(path, library::TEMPLATE)? {
        return Err(Error::in_file(path, "this already exists").help("choose another path, or remove it first"));
    }
    note(format!("wrote {0}; edit it, then run `hearsay scenarios check {0}`", path.display()));
    Ok(())
}

fn generate(args: &GenerateArgs) -> Result<()> {
    let model = ModelName::resolve(&args.model, Path::new(""))?;
    let count = usize::from(args.count.get());
    let product = args.product.as_deref().map(read_product).transpose()?;
    let request = Request {
        category: args.category.clone(),
        domain: args.domain.clone().or(product.as_ref().map(UserFile::stem)).expect("clap requires one of them"),
        product: product.map(|file| file.text.trim().into()),
        model: model.name.clone(),
        count,
        max_drafts: count * usize::from(args.attempts.get()),
        seed: args.seed,
    };
    let runtime = args.engine.runtime(true)?;
    let folder = OutputFolder::open(&args.out)?;
    let llm = runtime.open(&model, None)?;

    let planned_calls = Arc::new(AtomicUsize::new(0));
    let progress = StageProgress::start(&model.name, planned_calls.clone(), &runtime);
    let on_draft = || _ = planned_calls.fetch_add(MIN_CALLS_PER_DRAFT, Ordering::Relaxed);
    let summary = futures::executor::block_on(folder.fill(&*llm, &request, &on_draft));
    drop(progress);

    if args.json {
        let mut fields = json!(summary).as_object().cloned().unwrap_or_default();
        fields.extend(crate::cli::usage_json(&runtime));
        print_json(&fields)?;
    } else {
        summary.written.iter().try_for_each(print)?;
    }
    note(describe_counts(&summary));
    match summary.failure {
        Some(error) => Err(error),
        None if summary.written.len() == count => Ok(()),
        None => Err(Error::failure(format!("made only {} of {count} scenarios", summary.written.len()))
            .help("any new files are kept; to get more, use another --seed, more --attempts or a stronger model")),
    }
}

fn read_product(path: &Path) -> Result<UserFile> {
    let file = UserFile::read(path)?;
    if file.is_blank() || file.text.trim().chars().count() > MAX_PRODUCT_CHARS {
        return Err(Error::in_file(path, format!("a product's description needs 1 to {MAX_PRODUCT_CHARS} characters"))
            .help("say in a paragraph or two who uses it, and what they ask about"));
    }
    Ok(file)
}

fn describe_counts(Summary { written, attempts, rejected, .. }: &Summary) -> String {
    let reasons: Vec<_> = rejected.iter().map(|(reason, count)| format!("{count} {}", <&str>::from(*reason))).collect();
    let reasons = if reasons.is_empty() { "none".into() } else { reasons.join(", ") };
    format!("kept {} of {attempts} drafts; rejected: {reasons}", written.len())
}

fn parse_domain(text: &str) -> Result<String, &'static str> {
    let domain = text.split_whitespace().join(" ");
    if domain.is_empty() { Err("expected one or more words, such as `work`") } else { Ok(domain) }
}
