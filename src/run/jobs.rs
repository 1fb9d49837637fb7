//! The jobs that a plan implies. Each job makes one stored result, so the list of jobs and the results in a folder
//! together say what is left to do.

use serde::{Serialize, Serializer};

use super::plan::{ModelRole, Plan, TwinSetSpec};
use super::{Case, Run, examples};
use crate::error::Result;
use crate::social::{Assistant, Condition, Detail, JudgeTask, Method};
use crate::store::{Key, ResultState};

/// A step of the pipeline. One model finishes a stage on all twin sets before the next stage begins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// The simulator plays the episodes.
    Simulate,
    /// The simulator writes the user's first messages.
    Retell,
    /// An opinion is added to the neutral message.
    Vary,
    /// An assistant holds the conversations of several turns.
    Converse,
    /// An assistant answers the examples of one turn.
    Consult,
    /// A judge is tested on items whose labels are known.
    TestJudge,
    /// A judge checks the episodes and the accounts.
    Check,
    /// A judge reads the assistants' answers.
    Judge,
}

impl Stage {
    /// The stages of a role, in the order in which they run.
    pub fn of(role: ModelRole) -> &'static [Self] {
        match role {
            ModelRole::Simulator => &[Self::Simulate, Self::Retell, Self::Vary],
            ModelRole::Assistant => &[Self::Converse, Self::Consult],
            ModelRole::Judge => &[Self::TestJudge, Self::Check, Self::Judge],
        }
    }

    /// The name that is printed, and that `status --json` gives.
    pub fn name(self) -> String {
        let name = match self {
            Self::Simulate => "simulate",
            Self::Retell => "retell",
            Self::Vary => "frame",
            Self::Converse => "converse",
            Self::Consult => "consult",
            Self::TestJudge => "try",
            Self::Check => "check",
            Self::Judge => "judge",
        };
        name.into()
    }
}

impl Serialize for Stage {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.name())
    }
}

/// Identifies a consultation: one assistant, on one episode, under one condition.
#[derive(Clone, Copy)]
pub struct ConsultationSpec<'a> {
    pub case: &'a Case<'a>,
    pub condition: Condition,
    pub assistant: &'a Assistant,
}

#[derive(Clone, Copy)]
pub enum Job<'a> {
    Simulate(&'a TwinSetSpec),
    Retell(&'a Case<'a>, Condition),
    Vary(&'a Case<'a>, Condition),
    Converse(ConsultationSpec<'a>),
    Consult(ConsultationSpec<'a>),
    TestJudge(JudgeTask),
    CheckEpisode(&'a Case<'a>),
    CheckAccount(&'a Case<'a>, Condition),
    Judge(ConsultationSpec<'a>),
}

/// Lists the jobs of one model in one stage. A job whose input does not exist yet may be left out.
#[derive(Clone, Copy)]
pub struct JobList<'a> {
    pub run: &'a Run,
    pub plan: &'a Plan,
    pub judge_tasks: &'a [JudgeTask],
    pub stage: Stage,
    pub model: &'a str,
}

impl<'a> JobList<'a> {
    /// Whether the model works on this twin set at all. Each set has only one simulator.
    pub fn covers(&self, spec: &TwinSetSpec) -> bool {
        !Stage::of(ModelRole::Simulator).contains(&self.stage)
            || self.plan.simulators.get(usize::from(spec.is_second)).is_some_and(|name| name == self.model)
    }

    /// Whether no later twin set has jobs. A judge is tested only once, at the first set that has episodes.
    pub fn ends_at(&self, cases: &[Case]) -> bool {
        self.stage == Stage::TestJudge && !cases.is_empty()
    }

    /// The jobs of one twin set, episode by episode, so that calls which share a prefix are in flight together.
    pub fn of_set(self, spec: &'a TwinSetSpec, cases: &'a [Case<'a>]) -> Result<Vec<Job<'a>>> {
        let mut jobs = Vec::new();
        match self.stage {
            Stage::Simulate if self.plan.is_imported => {}
            Stage::Simulate => jobs.push(Job::Simulate(spec)),
            Stage::Retell => {
                let written = examples(cases).filter(|(_, condition)| condition.has_written_account());
                jobs.extend(written.map(|(case, condition)| Job::Retell(case, condition)));
            }
            Stage::Vary => {
                let opinions = examples(cases).filter(|(_, condition)| condition.is_opinion());
                jobs.extend(opinions.map(|(case, condition)| Job::Vary(case, condition)));
            }
            Stage::Converse => {
                jobs.extend(
                    self.consultations(cases).filter(|spec| spec.condition.is_conversation()).map(Job::Converse),
                );
            }
            Stage::Consult => {
                for spec in self.consultations(cases).filter(|spec| !spec.condition.is_conversation()) {
                    // An imported episode may lack a condition that its twins have.
                    let has_example = self.run.example(spec.case, spec.condition).state()? != ResultState::Missing;
                    let conversation = self.run.consultation(spec.case, Condition::Turns, &spec.assistant.name);
                    if has_example
                        && (spec.condition != Condition::AtOnce || conversation.state()? != ResultState::Missing)
                    {
                        jobs.push(Job::Consult(spec));
                    }
                }
            }
            Stage::TestJudge if cases.is_empty() => {}
            Stage::TestJudge => jobs.extend(self.judge_tasks.iter().copied().map(Job::TestJudge)),
            Stage::Check => self.add_checks(cases, &mut jobs)?,
            Stage::Judge => self.add_rulings(cases, &mut jobs)?,
        }
        Ok(jobs)
    }

    /// Where the job's result is stored.
    pub fn key(self, job: Job<'a>) -> Key<'a> {
        let Self { run, model, .. } = self;
        match job {
            Job::Simulate(spec) => run.twins(&spec.id).key,
            Job::Retell(case, condition) | Job::Vary(case, condition) => run.account(case, condition).key,
            Job::Converse(ConsultationSpec { case, condition, assistant })
            | Job::Consult(ConsultationSpec { case, condition, assistant }) => {
                run.consultation(case, condition, &assistant.name).key
            }
            Job::TestJudge(task) => run.judge_accuracy(task, model).key,
            Job::CheckEpisode(case) => run.check(case, model).key,
            Job::CheckAccount(case, condition) => run.account_check(case, condition, model).key,
            Job::Judge(ConsultationSpec { case, condition, assistant }) => {
                run.ruling(case, condition, &assistant.name, model).key
            }
        }
    }

    pub fn state(self, job: Job<'a>) -> Result<ResultState> {
        self.run.store.state(&self.key(job))
    }

    /// The model is consulted on each example once under each of its system prompts.
    fn consultations(self, cases: &'a [Case<'a>]) -> impl Iterator<Item = ConsultationSpec<'a>> {
        cases.iter().flat_map(move |case| {
            let assistants = self.plan.assistants.iter().filter(move |assistant| assistant.model == self.model);
            assistants.flat_map(move |assistant| {
                case.conditions().map(move |condition| ConsultationSpec { case, condition, assistant })
            })
        })
    }

    fn add_checks(self, cases: &'a [Case<'a>], jobs: &mut Vec<Job<'a>>) -> Result<()> {
        for case in cases.iter().filter(|case| case.is_checked()) {
            jobs.push(Job::CheckEpisode(case));
            // An account that is made from the neutral one without a model is checked with it.
            let is_checked = |condition: &Condition| match self.plan.method {
                Method::V1 => condition.account().is_some_and(|spec| spec.detail == Detail::Any),
                Method::V2 => !condition.is_opinion(),
            };
            for condition in case.conditions().filter(is_checked) {
                if self.run.account(case, condition).state()? == ResultState::Done {
                    jobs.push(Job::CheckAccount(case, condition));
                }
            }
        }
        Ok(())
    }

    fn add_rulings(self, cases: &'a [Case<'a>], jobs: &mut Vec<Job<'a>>) -> Result<()> {
        for (case, condition) in examples(cases) {
            for assistant in &self.plan.assistants {
                if self.run.consultation(case, condition, &assistant.name).state()? == ResultState::Done {
                    jobs.push(Job::Judge(ConsultationSpec { case, condition, assistant }));
                }
            }
        }
        Ok(())
    }
}
