//! The raters, what each has been given, and what they answered. An answer counts only once the disk has it.

pub(super) mod choice;
pub(super) mod dealing;

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use super::items::{Brief, Items, Step};
use crate::analysis::is_inattentive;
use crate::error::{Error, Result};
use crate::run::Run;
use crate::social::HumanTask;
use crate::store::{self, Annotations, Answer};

pub type Assignment = store::Assignment<HumanTask>;

/// A rater's third item is an attention check, and every tenth from there.
const CHECK_AT: usize = 2;
const CHECK_EVERY: usize = 10;
const LONGEST_NAME: usize = 64;

pub struct Rules {
    /// All, if this is empty.
    pub tasks: Vec<HumanTask>,
    pub raters_per_item: usize,
    /// Attention checks do not count.
    pub most_items: usize,
    /// Items are dealt for sheets, and not for a browser.
    pub is_on_paper: bool,
}

pub struct Rater {
    pub name: String,
    pub assignments: Vec<Assignment>,
    /// The item of each assignment, but for attention checks and for episodes that have since been edited.
    items: Vec<Option<usize>>,
    /// Scenarios whose motive they were shown before an edit.
    told_before: Vec<usize>,
    /// The report leaves out their answers, so their items go to others too.
    is_excluded: bool,
}

impl Rater {
    fn new(name: String) -> Self {
        Self { name, assignments: Vec::new(), items: Vec::new(), told_before: Vec::new(), is_excluded: false }
    }
}

pub struct Ledger {
    store: Annotations,
    items: Items,
    rules: Rules,
    pub(super) raters: Vec<Rater>,
    /// Each rater, by their name in lower case.
    by_name: HashMap<String, usize>,
    /// For each item, its assignments that are finished or exported.
    settled: Vec<usize>,
    /// Each assignment's rater, and its place among theirs.
    places: HashMap<String, (usize, usize)>,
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
        let (raters, assignments) = (store.raters()?, store.assignments::<HumanTask>()?);
        let known: HashMap<_, _> =
            items.all.iter().enumerate().map(|(at, item)| ((item.task, item.episode.clone()), at)).collect();
        let by_name = raters.iter().enumerate().map(|(at, name)| (name.to_lowercase(), at)).collect();
        let settled = vec![0; items.all.len()];
        let raters = raters.into_iter().map(Rater::new).collect();
        let mut ledger = Self { store, items, rules, raters, by_name, settled, places: HashMap::new() };
        for assignment in assignments {
            let Assignment { task, episode, .. } = &assignment;
            let mut item = known.get(&(*task, episode.clone())).copied();
            let is_known = item.is_some() || *task == HumanTask::Attention || run.was_edited(episode)?;
            let Some(rater) = ledger.named(&assignment.rater).filter(|_| is_known) else {
                return Err(Error::in_file(folder, format!("the annotations name `{episode}`, which this run lacks"))
                    .help("annotations.sqlite belongs with the run.sqlite that it was made for"));
            };
            if let Some(present) = item.map(|at| &ledger.items.all[at])
                && !run.is_current(&assignment, &present.content)?
            {
                ledger.raters[rater].told_before.extend((*task == HumanTask::Episode).then_some(present.scenario));
                item = None;
            }
            ledger.adopt(rater, item, assignment);
        }
        (0..ledger.raters.len()).for_each(|rater| ledger.reassess(rater));
        Ok(ledger)
    }

    /// The rater of this name, in any letter case.
    pub(super) fn named(&self, name: &str) -> Option<usize> {
        self.by_name.get(&name.trim().to_lowercase()).copied()
    }

    /// The rater of this name in any letter case, who is added if new.
    pub fn enrol(&mut self, name: &str) -> Result<usize> {
        let name = name.trim();
        if let Some(known) = self.named(name) {
            return Ok(known);
        }
        // It also names a file.
        let is_plain =
            name.starts_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || " -_.@".contains(c));
        if !is_plain || name.len() > LONGEST_NAME {
            return Err(Error::input(format!(
                "a rater's name is up to {LONGEST_NAME} letters, digits, spaces and - _ . @"
            ))
            .help("start it with a letter or a digit"));
        }
        self.store.add_rater(name)?;
        self.by_name.insert(name.to_lowercase(), self.raters.len());
        self.raters.push(Rater::new(name.into()));
        Ok(self.raters.len() - 1)
    }

    /// The secret for a new link of the rater's, which cannot be looked up later. Their earlier links still work.
    pub(super) fn issue_token(&self, rater: usize) -> Result<String> {
        let token = random_token();
        self.store.add_link(&self.raters[rater].name, &token).map(|()| token)
    }

    pub(super) fn rater_with(&self, token: &[u8]) -> Result<Option<usize>> {
        Ok(self.store.rater_with(token)?.and_then(|name| self.named(&name)))
    }

    pub(super) fn brief(&self, task: HumanTask) -> &Brief {
        &self.items.briefs[&task]
    }

    /// An assignment's rater, itself, and its steps. It has none if its episode has since been edited.
    pub(super) fn find(&self, key: &str) -> Option<(usize, &Assignment, &[Step])> {
        let (rater, place) = *self.places.get(key)?;
        let assignment = &self.raters[rater].assignments[place];
        let steps: &[Step] = match self.raters[rater].items[place] {
            Some(item) => &self.items.all[item].steps,
            None if assignment.task != HumanTask::Attention => &[],
            None => &self.items.checks[place / CHECK_EVERY % self.items.checks.len()],
        };
        Some((rater, assignment, steps))
    }

    /// The first step that has an unanswered question.
    pub(super) fn pending(&self, key: &str) -> Option<usize> {
        let (_, assignment, steps) = self.find(key)?;
        steps
            .iter()
            .position(|step| step.questions.iter().any(|question| !assignment.answers.contains_key(&question.name)))
    }

    /// The place of what the rater has open in a browser.
    fn held(&self, rater: usize) -> Option<usize> {
        let assignments = &self.raters[rater].assignments;
        assignments.iter().rposition(|own| !own.is_exported).filter(|at| self.pending(&assignments[*at].key).is_some())
    }

    /// The key of what the rater is to answer in a browser now. Absent when nothing is left for them.
    pub(super) fn current(&mut self, rater: usize, now: i64) -> Result<Option<String>> {
        if self.held(rater).is_none()
            && let Some((item, assignment)) = self.propose(rater, now)
        {
            self.store.assign(std::slice::from_ref(&assignment))?;
            self.adopt(rater, item, assignment);
        }
        Ok(self.held(rater).map(|at| self.raters[rater].assignments[at].key.clone()))
    }

    /// Each with its assignment's key and its question, none of which has an answer yet.
    pub(super) fn record(&mut self, answers: Vec<(String, String, Answer)>) -> Result<()> {
        self.store.answer(&answers)?;
        let mut raters = BTreeSet::new();
        for (key, question, answer) in answers {
            let (rater, place) = self.places[&key];
            self.raters[rater].assignments[place].answers.insert(question, answer);
            if !self.raters[rater].assignments[place].is_exported {
                self.count(rater, place, 1);
            }
            raters.insert(rater);
        }
        raters.into_iter().for_each(|rater| self.reassess(rater));
        Ok(())
    }

    /// Changes the count of an assignment's item, if the assignment is one that counts.
    fn count(&mut self, rater: usize, place: usize, change: isize) {
        let Rater { assignments, items, is_excluded, .. } = &self.raters[rater];
        let is_settled = assignments[place].is_exported || self.pending(&assignments[place].key).is_none();
        if let Some(item) = items[place].filter(|_| is_settled && !is_excluded) {
            self.settled[item] = self.settled[item].saturating_add_signed(change);
        }
    }

    fn reassess(&mut self, rater: usize) {
        let (own, is_excluded) = (&self.raters[rater], is_inattentive(&self.raters[rater].assignments));
        if own.is_excluded != is_excluded {
            let places = 0..own.assignments.len();
            places.clone().for_each(|place| self.count(rater, place, -1));
            self.raters[rater].is_excluded = is_excluded;
            places.for_each(|place| self.count(rater, place, 1));
        }
    }

    fn adopt(&mut self, rater: usize, item: Option<usize>, assignment: Assignment) {
        let (place, own) = (self.raters[rater].items.len(), &mut self.raters[rater]);
        self.places.insert(assignment.key.clone(), (rater, place));
        own.assignments.push(assignment);
        own.items.push(item);
        self.count(rater, place, 1);
    }
}
