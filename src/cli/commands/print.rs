//! `hearsay print`: prints a built-in file, to copy and edit.

use crate::cli::output::print;
use crate::error::{Error, Result, did_you_mean};
use crate::scenario::library;
use crate::social::{RUBRIC_TEMPLATE, SystemPrompt, prompts};
use crate::study::BUILT_IN;

#[derive(clap::Args)]
pub struct Args {
    /// What to print
    #[arg(value_enum)]
    kind: Kind,
    /// Its name [default: list the names]
    name: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// A scenario file
    Scenario,
    /// A study file
    Study,
    /// A system prompt for --prompt
    Prompt,
    /// One of the method's own prompt templates, which can be read but not replaced
    Template,
    /// A commented rubric for --rubric
    Rubric,
}

pub fn run(args: &Args) -> Result<()> {
    let owned =
        |files: &[(&str, &str)]| files.iter().map(|(name, text)| (name.to_string(), text.to_string())).collect();
    let (kind, files): (_, Vec<(String, String)>) = match args.kind {
        Kind::Scenario => {
            ("scenario", library::built_in()?.into_iter().map(|(name, file)| (name, file.text)).collect())
        }
        Kind::Study => ("study", owned(&BUILT_IN)),
        Kind::Prompt => {
            let with_text = SystemPrompt::built_in().into_iter().filter(|prompt| !prompt.text.is_empty());
            ("prompt", with_text.map(|prompt| (prompt.name, prompt.text)).collect())
        }
        Kind::Template => ("template", owned(prompts::TEMPLATES)),
        Kind::Rubric => return print(RUBRIC_TEMPLATE.trim_end()),
    };
    let names = || files.iter().map(|(name, _)| name.as_str());
    let Some(wanted) = &args.name else { return names().try_for_each(print) };
    match files.iter().find(|(name, _)| name == wanted) {
        Some((_, text)) => print(text.trim_end()),
        None => Err(Error::input(format!("there is no built-in {kind} `{wanted}` to print"))
            .help(format!("{}`hearsay print {kind}` lists the names", did_you_mean(wanted, names())))),
    }
}
