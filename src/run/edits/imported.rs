//! The twin sets that `eval` has read from files and has yet to store in a run folder. They are kept in a temporary
//! file, as there may be more than memory holds.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::run::case_row::CaseRow;
use crate::run::plan::{Counts, Coverage, TwinSetSpec};
use crate::run::source::Source;
use crate::social::{Condition, Episode};
use crate::store::Spool;

pub struct InputFile {
    /// The file's name, as the user gave it.
    pub name: String,
    /// This is `None` for a pipe.
    pub source: Option<Source>,
}

#[derive(Serialize, Deserialize)]
pub struct ImportedExample {
    /// The index of the true motive.
    pub answer: usize,
    pub condition: Condition,
    pub text: String,
    pub row: Option<CaseRow>,
    /// An index into [`ImportedSets::files`].
    pub file: usize,
}

/// All that the files say of one twin set, whether or not the command scores it.
#[derive(Serialize, Deserialize)]
pub struct ImportedSet {
    pub spec: TwinSetSpec,
    /// A motive may have no episode, and an episode's transcript may be empty.
    pub episodes: Vec<Episode>,
    pub examples: Vec<ImportedExample>,
    /// Whether the set is a single case and has that case's id, so that no other row belongs to it.
    pub is_single: bool,
    /// The conditions of the examples that the command scores.
    pub selected: BTreeSet<Condition>,
    /// Conditions whose accounts a simulator is to make.
    pub retold: Vec<Condition>,
}

impl ImportedSet {
    pub fn selected_examples(&self) -> impl Iterator<Item = &ImportedExample> {
        self.examples.iter().filter(|example| self.selected.contains(&example.condition))
    }

    pub fn selected_episodes(&self) -> impl Iterator<Item = &Episode> {
        let is_selected = |episode: &&Episode| self.selected_examples().any(|e| e.answer == episode.truth.reveal());
        self.episodes.iter().filter(is_selected)
    }

    /// The conditions that the command scores.
    pub fn conditions(&self) -> BTreeSet<Condition> {
        self.selected.iter().chain(&self.retold).copied().collect()
    }

    pub fn example(&self, answer: usize, condition: Condition) -> Option<&ImportedExample> {
        self.examples.iter().find(|example| (example.answer, example.condition) == (answer, condition))
    }
}

pub struct ImportedSets {
    pub files: Vec<InputFile>,
    sets: Spool<ImportedSet>,
    /// The counts of what the command scores, with `verdicts` left at 0.
    pub counts: Counts,
    pub coverage: Coverage,
}

impl ImportedSets {
    pub fn new(files: Vec<InputFile>) -> Result<Self> {
        Ok(Self { files, sets: Spool::new()?, counts: Counts::default(), coverage: Coverage::default() })
    }

    /// The set's id must differ from those of all earlier sets.
    pub fn add(&mut self, set: &ImportedSet) -> Result<()> {
        let episodes = set.selected_episodes().count();
        let accounts = episodes * set.retold.len();
        self.counts.episodes += episodes;
        self.counts.accounts += accounts;
        self.counts.examples += set.selected_examples().count() + accounts;
        if episodes > 0 {
            self.coverage.add(&set.spec.scenario, set.conditions(), set.spec.needs_checks());
        }
        self.sets.push(&set.spec.id, set)
    }

    pub fn all(&self) -> impl Iterator<Item = Result<ImportedSet>> {
        self.sets.iter()
    }

    /// The sets that the command scores.
    pub fn selected(&self) -> impl Iterator<Item = Result<ImportedSet>> {
        self.all().filter(|set| !set.as_ref().is_ok_and(|set| set.selected.is_empty()))
    }

    /// The headings of the other columns of the user's cases.
    pub fn column_names(&self) -> Result<Vec<String>> {
        let rows = |set: ImportedSet| set.examples.into_iter().filter_map(|example| example.row);
        self.all().process_results(|sets| {
            sets.flat_map(rows).flat_map(|row| row.columns).map(|column| column.name).unique().collect()
        })
    }

    pub fn get(&self, id: &str) -> Result<Option<ImportedSet>> {
        Ok(self.sets.get(id)?.pop())
    }
}
