//! Fills a folder with scenarios that a model writes. A draft becomes a file only if it parses, has no lints, and is
//! not a near-duplicate of a scenario that is built in, in the folder, or generated before it.
//!
//! `outline` fixes a draft's names and shape, `draft` has the model fill it in, and `field` prompts for one text.

mod draft;
mod field;
mod outline;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use futures::StreamExt;
use futures::stream::FuturesOrdered;
use itertools::Itertools;
use serde::Serialize;

pub use self::draft::MIN_CALLS_PER_DRAFT;
use self::draft::{Draft, DraftError};
use super::lint::{self, Rule};
use super::similarity::Signature;
use super::tables::ScenarioFile;
use super::{Scenario, library, wording};
use crate::error::{Error, Result};
use crate::files::UserFile;
use crate::llm::Llm;

/// The kinds of hidden state. The prompt has a verb for each.
pub const CATEGORIES: [&str; 5] = ["desire", "intention", "belief", "knowledge", "emotion"];

const MAX_CONCURRENT_DRAFTS: usize = 32;

/// A file is named after at most this many characters of its title.
const MAX_FILE_STEM_CHARS: usize = 48;

/// The scenarios to generate.
pub struct Request {
    /// One of [`CATEGORIES`]. With `None`, the drafts take each in turn.
    pub category: Option<String>,
    pub domain: String,
    /// A description of the product whose users the scenarios are about.
    pub product: Option<String>,
    /// The name of the model, which the first line of each file credits.
    pub model: String,
    pub count: usize,
    pub max_drafts: usize,
    pub seed: u64,
}

/// Why a draft was rejected. If every sample of a field failed, this is the flaw of the last well-formed one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "&str")]
pub enum RejectReason {
    Format,
    Repeat,
    Lint(Rule),
    Invalid,
    Duplicate,
}

impl From<RejectReason> for &str {
    fn from(reason: RejectReason) -> Self {
        match reason {
            RejectReason::Format => "format",
            RejectReason::Repeat => "repeat",
            RejectReason::Lint(rule) => rule.into(),
            RejectReason::Invalid => "invalid",
            RejectReason::Duplicate => "duplicate",
        }
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Summary {
    /// The paths of the new files.
    pub written: Vec<String>,
    /// The number of drafts that were started.
    pub attempts: usize,
    pub rejected: BTreeMap<RejectReason, usize>,
    /// The error that ended generation early, if any.
    #[serde(skip)]
    pub failure: Option<Error>,
}

/// The folder for new scenarios, and the existing scenarios that they must not duplicate.
pub struct OutputFolder {
    path: PathBuf,
    built_in: Vec<Scenario>,
    existing: Vec<Signature>,
}

impl OutputFolder {
    pub fn open(path: &Path) -> Result<Self> {
        std::fs::create_dir_all(path).map_err(|e| Error::in_file(path, e).help("name a folder for the new files"))?;
        let sources = library::in_folder(path)?;
        let parsed = sources.iter().map(|(name, file)| Scenario::parse(name, file));
        let in_folder = Error::all(parsed, "scenarios in the folder are broken")?;
        let built_in = library::all()?;
        let existing = built_in.iter().chain(&in_folder).map(Signature::of).collect();
        Ok(Self { path: path.into(), built_in, existing })
    }

    /// Generates scenarios, and writes each file as soon as it is accepted. `on_draft` is called as each draft starts.
    pub async fn fill(&self, llm: &dyn Llm, request: &Request, on_draft: &dyn Fn()) -> Summary {
        let mut summary = Summary::default();
        let mut accepted = Vec::new();
        let mut drafts = FuturesOrdered::new();
        loop {
            let wanted = (request.count - summary.written.len()).min(MAX_CONCURRENT_DRAFTS);
            while drafts.len() < wanted && summary.attempts < request.max_drafts {
                drafts.push_back(Draft::new(llm, request, summary.attempts, &self.built_in).write(&self.existing));
                summary.attempts += 1;
                on_draft();
            }
            // Drafts are checked in the order in which they started, so timing cannot change which are accepted.
            let Some(draft) = drafts.next().await else { return summary };
            match draft.and_then(|scenario| self.accept(&scenario, request, &mut accepted)) {
                Ok(path) => summary.written.push(path.display().to_string()),
                Err(DraftError::Rejected(reason)) => *summary.rejected.entry(reason).or_default() += 1,
                Err(DraftError::Failed(error)) => return Summary { failure: Some(error), ..summary },
            }
        }
    }

    /// Serialises a draft, checks that exact text, and writes it to a file if it passes.
    fn accept(
        &self,
        draft: &Scenario,
        request: &Request,
        accepted: &mut Vec<Signature>,
    ) -> Result<PathBuf, DraftError> {
        let tables =
            toml::to_string_pretty(&ScenarioFile::from(draft)).map_err(|e| DraftError::Failed(Error::failure(e)))?;
        let model = request.model.replace(char::is_control, " ");
        let seed = request.seed;
        let file = UserFile::new("draft", format!("# Model-written fiction, by {model} with seed {seed}.\n{tables}"));
        let invalid = |_| DraftError::Rejected(RejectReason::Invalid);
        let signature = Signature::of(&Scenario::parse("draft", &file).map_err(invalid)?);
        if let Some(lint) = lint::check(&file).map_err(invalid)?.first() {
            return Err(DraftError::Rejected(RejectReason::Lint(lint.rule)));
        }
        if self.existing.iter().chain(&*accepted).any(|other| other.is_near_duplicate_of(&signature)) {
            return Err(DraftError::Rejected(RejectReason::Duplicate));
        }
        accepted.push(signature);
        self.create(&draft.title, &file.text).map_err(DraftError::Failed)
    }

    /// Names the file after the title, with a number if that name is built in or taken.
    fn create(&self, title: &str, text: &str) -> Result<PathBuf> {
        let stem = wording::words(title).join("-").to_lowercase();
        let stem: String = stem.chars().take(MAX_FILE_STEM_CHARS).collect();
        let mut name = stem.clone();
        let mut number = 1;
        loop {
            let path = self.path.join(format!("{name}.toml"));
            if self.built_in.iter().all(|scenario| scenario.name != name) && library::create_new(&path, text)? {
                return Ok(path);
            }
            number += 1;
            name = format!("{stem}-{number}");
        }
    }
}
