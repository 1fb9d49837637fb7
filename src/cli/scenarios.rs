//! `hearsay scenarios`: what is built in, and checking scenario files.

use std::path::Path;

use serde_json::json;

use super::output::{print, print_json};
use crate::error::{Error, Result};
use crate::report::table;
use crate::social::{Scenario, library};

#[derive(clap::Subcommand)]
pub enum Scenarios {
    /// The built-in scenarios
    List {
        #[arg(long)]
        json: bool,
    },
    /// Check scenario files without running them
    Check {
        /// Files, folders or built-in names [default: every built-in scenario]
        #[arg(value_name = "SCENARIO")]
        entries: Vec<String>,
        #[arg(long)]
        json: bool,
    },
}

pub fn run(command: &Scenarios) -> Result<()> {
    match command {
        Scenarios::List { json } => list(&library::all()?, *json),
        Scenarios::Check { entries, json } if entries.is_empty() => list(&library::all()?, *json),
        Scenarios::Check { entries, json } => check(entries, *json),
    }
}

/// Lists the sound scenarios, and explains every broken one.
fn check(entries: &[String], json: bool) -> Result<()> {
    let (mut sound, mut errors) = (Vec::new(), Vec::new());
    for entry in entries {
        match library::find(entry, Path::new("")) {
            Err(error) => errors.push(error),
            Ok(sources) => sources.iter().for_each(|(name, file)| match Scenario::parse(name, file) {
                Ok(scenario) => sound.push(scenario),
                Err(error) => errors.push(error),
            }),
        }
    }
    if json || !sound.is_empty() {
        list(&sound, json)?;
    }
    Error::all(errors.into_iter().map(Err::<(), _>), "scenarios are broken").map(drop)
}

fn list(scenarios: &[Scenario], json: bool) -> Result<()> {
    if json {
        let describe = |scenario: &Scenario| {
            let Scenario { name, title, category, domain, question, stage, .. } = scenario;
            json!({
                "name": name, "title": title, "category": category, "domain": domain,
                "scenes": stage.scenes.len(), "question": question.text, "motives": question.motives,
            })
        };
        return print_json(&scenarios.iter().map(describe).collect::<Vec<_>>());
    }
    let row = |scenario: &Scenario| {
        let Scenario { name, category, domain, question, .. } = scenario;
        [name, category, domain, &question.motives.len().to_string(), &question.text].map(String::clone)
    };
    print(table(["name", "category", "domain", "motives", "question"], scenarios.iter().map(row)))
}
