//! The record of the raters, their assignments and their answers. An answer counts only once it is on disk.
//! Raters and items are referred to by their indices. `selection` and `batch` decide who gets which item.

pub(super) mod batch;
pub(super) mod selection;

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use unicode_segmentation::UnicodeSegmentation;

use super::items::{Items, Step, TaskText};
use crate::analysis::is_inattentive;
use crate::error::{Error, Result};
use crate::run::Run;
use crate::social::HumanTask;
use crate::store::{self, Annotations, Answer};

pub type Assignment = store::Assignment<HumanTask>;

/// A rater's third item is an attention check, and so is every tenth item after it.
const FIRST_CHECK: usize = 2;
const CHECK_INTERVAL: usize = 10;
const MAX_NAME_LENGTH: usize = 64;
/// The name of a sheet must fit a file system's limit.
const MAX_NAME_BYTES: usize = 200;

/// Where raters answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Medium {
    Browser,
    Sheets,
}

pub struct Rules {
    /// The tasks to assign. An empty list means all of them.
    pub tasks: Vec<HumanTask>,
    pub raters_per_item: usize,
    /// Attention checks do not count toward this limit.
    pub max_items_per_rater: usize,
    pub medium: Medium,
}

/// How much work the chosen tasks still need.
pub struct Workload {
    pub items: usize,
    pub missing_ratings: usize,
    /// The fewest raters who could give the missing ratings in a browser.
    pub min_raters: usize,
    /// The fewest raters who could give a first figure. A guess counts only with its twins, each from another rater.
    pub raters_for_first_figure: usize,
}

/// How many items a rater has finished in a browser, and about how many are left for them.
pub struct Progress {
    pub done: usize,
    pub left: usize,
}

/// An assignment, with its rater and the steps that it shows.
pub(super) struct AssignedItem<'a> {
    pub rater: usize,
    pub assignment: &'a Assignment,
    /// This is empty if the assignment is superseded.
    pub steps: &'a [Step],
}

impl AssignedItem<'_> {
    /// Whether the episode has been edited since it was assigned.
    pub fn is_superseded(&self) -> bool {
        self.steps.is_empty()
    }
}

/// An assignment is at `raters[rater].assignments[position]`.
#[derive(Clone, Copy)]
struct Location {
    rater: usize,
    position: usize,
}

pub struct Rater {
    pub name: String,
    pub assignments: Vec<Assignment>,
    /// The item of each assignment. It is `None` for an attention check, and for an episode that has since been edited.
    items: Vec<Option<usize>>,
    /// Scenarios whose motive they were shown before an edit.
    told_before_edit: Vec<usize>,
    /// Whether they failed the attention checks. The report then leaves out their answers, so others get their items.
    pub is_excluded: bool,
}

impl Rater {
    fn new(name: String) -> Self {
        Self { name, assignments: Vec::new(), items: Vec::new(), told_before_edit: Vec::new(), is_excluded: false }
    }
}

pub struct Ledger {
    store: Annotations,
    items: Items,
    rules: Rules,
    pub(super) raters: Vec<Rater>,
    /// The index of each rater, by their name in lower case.
    by_name: HashMap<String, usize>,
    /// For each item, the number of its assignments that are finished or exported, without those of excluded raters.
    settled_counts: Vec<usize>,
    /// Where each assignment is, by its key.
    locations: HashMap<String, Location>,
}

pub(super) fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as i64
}

pub(super) fn random_token() -> String {
    format!("{:032x}", rand::random::<u128>())
}

impl Ledger {
    pub fn open(folder: &Path, rules: Rules) -> Result<Self> {
        let run = Run::open(folder)?;
        let items = Items::of(&run)?;
        let is_absent = |task: &&HumanTask| items.all.iter().all(|item| item.task != **task);
        let absent = rules.tasks.iter().find(is_absent).map(|task| format!("the task `{task}`"));
        if let Some(what) = absent.or(items.all.is_empty().then(|| "people to rate".into())) {
            return Err(Error::in_file(folder, format!("this run has nothing for {what}"))
                .help("docs/human-study.md says which conditions each task needs"));
        }
        let store = Annotations::open_for_writing(folder)?;
        let raters = store.raters()?;
        let assignments = store.assignments::<HumanTask>()?;
        let known: HashMap<_, _> =
            items.all.iter().enumerate().map(|(at, item)| ((item.task, item.episode.clone()), at)).collect();
        let by_name = raters.iter().enumerate().map(|(at, name)| (name.to_lowercase(), at)).collect();
        let settled_counts = vec![0; items.all.len()];
        let raters = raters.into_iter().map(Rater::new).collect();
        let mut ledger = Self { store, items, rules, raters, by_name, settled_counts, locations: HashMap::new() };
        for assignment in assignments {
            let Assignment { task, episode, .. } = &assignment;
            let mut item = known.get(&(*task, episode.clone())).copied();
            let is_known = item.is_some() || *task == HumanTask::Attention || run.was_edited(episode)?;
            let rater = match ledger.rater_named(&assignment.rater) {
                Some(rater) if is_known => rater,
                _ => {
                    return Err(Error::in_file(
                        folder,
                        format!("the annotations name `{episode}`, which this run lacks"),
                    )
                    .help("annotations.sqlite belongs with the run.sqlite that it was made for"));
                }
            };
            if let Some(present) = item.map(|at| &ledger.items.all[at])
                && !run.is_current(&assignment, &present.content_hash)?
            {
                if *task == HumanTask::Episode {
                    ledger.raters[rater].told_before_edit.push(present.scenario);
                }
                item = None;
            }
            ledger.add_assignment(rater, item, assignment);
        }
        for rater in 0..ledger.raters.len() {
            ledger.update_exclusion(rater);
        }
        Ok(ledger)
    }

    /// The names of the raters who have failed the attention checks.
    pub fn excluded_raters(&self) -> Vec<String> {
        self.raters.iter().filter(|rater| rater.is_excluded).map(|rater| rater.name.clone()).collect()
    }

    /// The rater of this name, in any letter case.
    pub(super) fn rater_named(&self, name: &str) -> Option<usize> {
        self.by_name.get(&name.trim().to_lowercase()).copied()
    }

    /// Returns the rater of this name in any letter case, and adds them first if they are new.
    pub fn enrol(&mut self, name: &str) -> Result<usize> {
        let name = name.trim();
        if let Some(known) = self.rater_named(name) {
            return Ok(known);
        }
        // The name is also used as the name of the rater's sheet.
        // A letter may come with marks, as in Hindi and Thai, so only the start of each grapheme is tested.
        let is_allowed = |grapheme: &str| grapheme.starts_with(|c: char| c.is_alphanumeric() || " -_.@'’".contains(c));
        let is_plain = name.starts_with(char::is_alphanumeric) && name.graphemes(true).all(is_allowed);
        if !is_plain || name.chars().count() > MAX_NAME_LENGTH || name.len() > MAX_NAME_BYTES {
            return Err(Error::input(format!(
                "a rater's name is up to {MAX_NAME_LENGTH} letters, digits, spaces and - _ . @ '"
            ))
            .help("start it with a letter or a digit"));
        }
        self.store.add_rater(name)?;
        self.by_name.insert(name.to_lowercase(), self.raters.len());
        self.raters.push(Rater::new(name.into()));
        Ok(self.raters.len() - 1)
    }

    /// Makes the token for a new link. It cannot be looked up later. The rater's earlier links still work.
    pub(super) fn issue_token(&self, rater: usize) -> Result<String> {
        let token = random_token();
        self.store.add_link(&self.raters[rater].name, &token)?;
        Ok(token)
    }

    pub(super) fn rater_with_token(&self, token: &[u8]) -> Result<Option<usize>> {
        Ok(self.store.rater_with(token)?.and_then(|name| self.rater_named(&name)))
    }

    pub(super) fn task_text(&self, task: HumanTask) -> &TaskText {
        &self.items.task_texts[&task]
    }

    pub(super) fn find(&self, key: &str) -> Option<AssignedItem<'_>> {
        let Location { rater, position } = *self.locations.get(key)?;
        let assignment = &self.raters[rater].assignments[position];
        let steps: &[Step] = match self.raters[rater].items[position] {
            Some(item) => &self.items.all[item].steps,
            None if assignment.task != HumanTask::Attention => &[],
            None => &self.items.attention_checks[position / CHECK_INTERVAL % self.items.attention_checks.len()],
        };
        Some(AssignedItem { rater, assignment, steps })
    }

    /// The first step that has an unanswered question.
    pub(super) fn pending_step(&self, key: &str) -> Option<usize> {
        let AssignedItem { assignment, steps, .. } = self.find(key)?;
        steps
            .iter()
            .position(|step| step.questions.iter().any(|question| !assignment.answers.contains_key(&question.name)))
    }

    /// The position of the unfinished assignment that the rater has open in a browser.
    fn open_assignment(&self, rater: usize) -> Option<usize> {
        let assignments = &self.raters[rater].assignments;
        assignments
            .iter()
            .rposition(|assignment| !assignment.is_exported)
            .filter(|at| self.pending_step(&assignments[*at].key).is_some())
    }

    /// Returns the key of the rater's open assignment, and makes a new one if they have none. Returns `None` if no item
    /// is left for them.
    pub(super) fn current_or_assign(&mut self, rater: usize, now: i64) -> Result<Option<String>> {
        if self.open_assignment(rater).is_none()
            && let Some((item, assignment)) = self.select_next(rater, now)
        {
            self.store.assign(std::slice::from_ref(&assignment))?;
            self.add_assignment(rater, item, assignment);
        }
        Ok(self.open_assignment(rater).map(|at| self.raters[rater].assignments[at].key.clone()))
    }

    /// Stores answers, each with its assignment's key and its question's name. No question may have an answer yet.
    pub(super) fn record(&mut self, answers: Vec<(String, String, Answer)>) -> Result<()> {
        self.store.answer(&answers)?;
        let mut raters = BTreeSet::new();
        for (key, question, answer) in answers {
            let Location { rater, position } = self.locations[&key];
            self.raters[rater].assignments[position].answers.insert(question, answer);
            if !self.raters[rater].assignments[position].is_exported {
                self.adjust_settled_count(rater, position, 1);
            }
            raters.insert(rater);
        }
        for rater in raters {
            self.update_exclusion(rater);
        }
        Ok(())
    }

    /// Adds `change` to the count of an assignment's item, if the assignment is settled and its rater is not excluded.
    fn adjust_settled_count(&mut self, rater: usize, position: usize, change: isize) {
        let Rater { assignments, items, is_excluded, .. } = &self.raters[rater];
        let is_settled = assignments[position].is_exported || self.pending_step(&assignments[position].key).is_none();
        if is_settled
            && !is_excluded
            && let Some(item) = items[position]
        {
            self.settled_counts[item] = self.settled_counts[item].saturating_add_signed(change);
        }
    }

    /// Excludes or readmits a rater by their attention checks, and recounts their assignments if that changes.
    fn update_exclusion(&mut self, rater: usize) {
        let is_excluded = is_inattentive(&self.raters[rater].assignments);
        if self.raters[rater].is_excluded == is_excluded {
            return;
        }
        let count = self.raters[rater].assignments.len();
        for position in 0..count {
            self.adjust_settled_count(rater, position, -1);
        }
        self.raters[rater].is_excluded = is_excluded;
        for position in 0..count {
            self.adjust_settled_count(rater, position, 1);
        }
    }

    /// Adds an assignment in memory only. The caller stores it.
    fn add_assignment(&mut self, rater: usize, item: Option<usize>, assignment: Assignment) {
        let position = self.raters[rater].items.len();
        self.locations.insert(assignment.key.clone(), Location { rater, position });
        self.raters[rater].assignments.push(assignment);
        self.raters[rater].items.push(item);
        self.adjust_settled_count(rater, position, 1);
    }
}
