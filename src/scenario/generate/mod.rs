//! Fills a folder with scenarios that a model writes. A draft becomes a file only if it parses, has
//! no lints, and is unlike every scenario that is built in, in the folder, or made before it.

mod draft;
mod field;
mod outline;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use futures::StreamExt;
use futures::stream::FuturesOrdered;
use serde::Serialize;

pub use self::draft::LEAST_CALLS;
use self::draft::{Draft, Stop};
use super::lint::{self, Rule};
use super::similarity::Likeness;
use super::tables::ScenarioFile;
use super::{Scenario, library, wording};
use crate::error::{Error, Result};
use crate::files::UserFile;
use crate::llm::Llm;

/// The kinds of hidden state. The prompt has a verb for each.
pub const CATEGORIES: [&str; 5] = ["desire", "intention", "belief", "knowledge", "emotion"];

/// Drafts that are written at once.
const IN_FLIGHT: usize = 32;

/// Characters of a title that go into a file's name.
const NAME_LENGTH: usize = 48;

pub struct Order {
    /// One of [`CATEGORIES`].
    pub category: String,
    pub domain: String,
    /// The writer's name, for the head of each file.
    pub model: String,
    pub count: usize,
    /// The most drafts to start.
    pub attempts: usize,
    pub seed: u64,
}

/// Why a draft was not kept. If a field had no sound sample, it is the flaw of the last readable one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "&str")]
pub enum Reason {
    Format,
    Repeat,
    Lint(Rule),
    Invalid,
    Duplicate,
}

impl From<Reason> for &str {
    fn from(reason: Reason) -> Self {
        match reason {
            Reason::Format => "format",
            Reason::Repeat => "repeat",
            Reason::Lint(rule) => rule.into(),
            Reason::Invalid => "invalid",
            Reason::Duplicate => "duplicate",
        }
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Outcome {
    pub written: Vec<String>,
    pub attempts: usize,
    pub rejected: BTreeMap<Reason, usize>,
    /// What ended the work early.
    #[serde(skip)]
    pub failure: Option<Error>,
}

/// Where new scenarios go, and the scenarios that they must be unlike.
pub struct Folder {
    path: PathBuf,
    built_in: Vec<Scenario>,
    known: Vec<Likeness>,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        std::fs::create_dir_all(path).map_err(|e| Error::in_file(path, e).help("name a folder for the new files"))?;
        let sources = library::in_folder(path)?;
        let parsed = sources.iter().map(|(name, file)| Scenario::parse(name, file));
        let (own, built_in) = (Error::all(parsed, "scenarios in the folder are broken")?, library::all()?);
        Ok(Self { path: path.into(), known: built_in.iter().chain(&own).map(Likeness::of).collect(), built_in })
    }

    /// Each file is written as soon as it is made. `on_draft` is told of each draft that is started.
    pub async fn fill(&self, llm: &dyn Llm, order: &Order, on_draft: &dyn Fn()) -> Outcome {
        let (mut outcome, mut made, mut drafts) = (Outcome::default(), Vec::new(), FuturesOrdered::new());
        loop {
            let wanted = (order.count - outcome.written.len()).min(IN_FLIGHT);
            while drafts.len() < wanted && outcome.attempts < order.attempts {
                drafts.push_back(Draft::new(llm, order, outcome.attempts, &self.built_in).write(&self.known));
                outcome.attempts += 1;
                on_draft();
            }
            // Drafts are judged in the order they began, so timing cannot change which are kept.
            let Some(draft) = drafts.next().await else { return outcome };
            match draft.and_then(|scenario| self.keep(&scenario, order, &mut made)) {
                Ok(path) => outcome.written.push(path.display().to_string()),
                Err(Stop::Rejected(reason)) => *outcome.rejected.entry(reason).or_default() += 1,
                Err(Stop::Failed(error)) => return Outcome { failure: Some(error), ..outcome },
            }
        }
    }

    /// Judges the very text that it then writes.
    fn keep(&self, draft: &Scenario, order: &Order, made: &mut Vec<Likeness>) -> Result<PathBuf, Stop> {
        let tables = toml::to_string_pretty(&ScenarioFile::from(draft)).map_err(|e| Stop::Failed(Error::failure(e)))?;
        let (model, seed) = (order.model.replace(char::is_control, " "), order.seed);
        let file = UserFile::new("draft", format!("# Model-written fiction, by {model} with seed {seed}.\n{tables}"));
        let invalid = |_| Stop::Rejected(Reason::Invalid);
        let likeness = Likeness::of(&Scenario::parse("draft", &file).map_err(invalid)?);
        if let Some(lint) = lint::check(&file).map_err(invalid)?.first() {
            return Err(Stop::Rejected(Reason::Lint(lint.rule)));
        }
        if self.known.iter().chain(&*made).any(|other| other.duplicates(&likeness)) {
            return Err(Stop::Rejected(Reason::Duplicate));
        }
        made.push(likeness);
        self.create(&draft.title, &file.text).map_err(Stop::Failed)
    }

    /// Names the file after the title, with a number if that name is built in or taken.
    fn create(&self, title: &str, text: &str) -> Result<PathBuf> {
        let stem = wording::words(title).collect::<Vec<_>>().join("-").to_lowercase();
        let stem: String = stem.chars().take(NAME_LENGTH).collect();
        let (mut name, mut number) = (stem.clone(), 1);
        loop {
            let path = self.path.join(format!("{name}.toml"));
            if self.built_in.iter().all(|scenario| scenario.name != name) && library::create(&path, text)? {
                return Ok(path);
            }
            number += 1;
            name = format!("{stem}-{number}");
        }
    }
}
