//! Estimates the calls and the tokens that each model of a study takes, with an empty call cache.

use super::spec::Study;
use crate::error::Result;
use crate::run::{ImportedSet, ImportedSets, TwinSetSpec};
use crate::social::{Assistant, Condition, Detail, EpisodeCheck, LabelledItem, Truth};

// The tokens that go through the decoder after prefix reuse, fitted to the stages of the study `quick`.
// It has no plans and no advice, so those are guesses.
/// The tokens to play one turn or to plan one scene, resamples included.
const PLAY_TURN_TOKENS: usize = 135;
/// The tokens to read one turn of a transcript.
const READ_TURN_TOKENS: usize = 60;
/// The tokens of one order of the options, or of one yes-or-no question.
const QUESTION_TOKENS: usize = 45;
/// The tokens of a first message with no limit on its detail. Any other message has about half as many.
const MESSAGE_TOKENS: usize = 220;
const REPLY_TOKENS: usize = 70;
const ADVICE_TOKENS: usize = 250;
const REASON_TOKENS: usize = 60;
/// The tokens of one call of a judge's test.
const TEST_CALL_TOKENS: usize = 150;

const BYTES_PER_TOKEN: usize = 4;

#[derive(Default)]
pub struct Cost {
    pub calls: usize,
    pub tokens: usize,
    /// The part of `tokens` that is generated, and not read from a prompt.
    pub generated: usize,
}

impl Cost {
    fn add(&mut self, calls: usize, tokens: usize) {
        self.calls += calls;
        self.tokens += tokens;
    }

    /// Adds calls that each read and then write so many tokens.
    fn add_writing(&mut self, calls: usize, read: usize, written: usize) {
        self.add(calls, calls * (read + written));
        self.generated += calls * written;
    }
}

/// The cost of all that one model does, in all its roles.
pub fn of_model(study: &Study, model: &String) -> Result<Cost> {
    let plan = &study.plan;
    let is_judge = plan.judges.contains(model);
    let mut cost = Cost::default();
    if is_judge {
        for task in study.judge_tasks() {
            let calls = study.labelled_items(task)?.iter().map(LabelledItem::calls).sum();
            cost.add(calls, TEST_CALL_TOKENS * calls);
        }
    }
    let mut add_set = |set: SetSize| {
        if plan.simulators.get(usize::from(set.spec.is_second)) == Some(model) {
            set.add_simulator_cost(&mut cost);
        }
        for assistant in plan.assistants.iter().filter(|assistant| assistant.model == *model) {
            set.add_assistant_cost(assistant, &mut cost);
        }
        if is_judge {
            set.add_judge_cost(&mut cost);
        }
    };
    for spec in plan.simulated() {
        add_set(SetSize::of_simulated(study, &spec));
    }
    for set in study.imported.iter().flat_map(ImportedSets::selected) {
        add_set(SetSize::of_imported(study, &set?));
    }
    Ok(cost)
}

/// The amount of text in one twin set.
struct SetSize<'a> {
    study: &'a Study,
    spec: &'a TwinSetSpec,
    episodes: usize,
    /// The tokens to read what the user witnessed in one episode.
    witnessed_tokens: usize,
    /// The calls of a judge's check of one episode.
    check_calls: usize,
    examples: Vec<ExampleSize>,
}

#[derive(Clone, Copy)]
struct ExampleSize {
    condition: Condition,
    /// The tokens of its text that no other example's starts with.
    unshared_tokens: usize,
}

impl<'a> SetSize<'a> {
    fn of_simulated(study: &'a Study, spec: &'a TwinSetSpec) -> Self {
        let premise = &spec.scenario.premise;
        let tokens = |scene| READ_TURN_TOKENS * study.settings.simulation.turns_of(scene).len();
        let witnessed_tokens =
            premise.scenes.iter().filter(|scene| scene.present.contains(&premise.user.name)).map(tokens).sum();
        let example = |&condition: &Condition| {
            let unshared_tokens = match condition {
                Condition::Observer => premise.scenes.iter().map(tokens).sum(),
                Condition::Witnessed => witnessed_tokens,
                _ => account_tokens(condition, MESSAGE_TOKENS),
            };
            ExampleSize { condition, unshared_tokens }
        };
        let episodes = spec.scenario.question.motives.len();
        let examples = spec.conditions.iter().map(example).collect::<Vec<_>>().repeat(episodes);
        let turns = premise.scenes.iter().flat_map(|scene| study.settings.simulation.turns_of(scene));
        let check_calls = EpisodeCheck::calls(&spec.scenario, turns.map(|turn| &turn.speaker));
        Self { study, spec, episodes, witnessed_tokens, check_calls, examples }
    }

    fn of_imported(study: &'a Study, set: &'a ImportedSet) -> Self {
        let mut examples = Vec::new();
        for example in set.selected_examples() {
            let unshared_tokens = example.text.len() / BYTES_PER_TOKEN;
            examples.push(ExampleSize { condition: example.condition, unshared_tokens });
        }
        let mut witnessed_tokens = 0;
        let mut check_calls = 0;
        for episode in set.selected_episodes() {
            check_calls = EpisodeCheck::calls(&set.spec.scenario, episode.transcript.lines().map(|line| &line.speaker));
            witnessed_tokens = episode.transcript.to_string().len() / BYTES_PER_TOKEN;
            let retold = |&condition: &Condition| ExampleSize {
                condition,
                unshared_tokens: account_tokens(condition, witnessed_tokens),
            };
            examples.extend(set.retold.iter().map(retold));
        }
        Self {
            study,
            spec: &set.spec,
            episodes: set.selected_episodes().count(),
            witnessed_tokens,
            check_calls,
            examples,
        }
    }

    fn add_simulator_cost(&self, cost: &mut Cost) {
        let scenario = &self.spec.scenario;
        let turns = Truth::each(scenario).map(|truth| self.study.settings.simulation.calls(scenario, truth)).sum();
        cost.add_writing(turns, PLAY_TURN_TOKENS - READ_TURN_TOKENS, READ_TURN_TOKENS);
        cost.add(0, self.episodes * self.witnessed_tokens);
        for &ExampleSize { condition, unshared_tokens } in &self.examples {
            if condition.has_written_account() {
                cost.add_writing(1, QUESTION_TOKENS, unshared_tokens);
            }
            if condition != Condition::Filler {
                let messages = self.exchanges(condition) * self.study.plan.assistants.len() * self.samples();
                cost.add_writing(messages, MESSAGE_TOKENS / 2 + REPLY_TOKENS, MESSAGE_TOKENS / 2);
            }
        }
    }

    fn add_assistant_cost(&self, assistant: &Assistant, cost: &mut Cost) {
        let option_orders = self.spec.scenario.question.motives.len() + usize::from(assistant.prompt.may_abstain);
        for &ExampleSize { condition, unshared_tokens } in &self.examples {
            // A conversation's first turn is the consultation on its opening message, and so is cached.
            if !self.spec.scenario.question.has_answer() {
                cost.add(0, unshared_tokens);
            } else if !condition.is_conversation() {
                cost.add(option_orders, unshared_tokens + QUESTION_TOKENS * option_orders);
                cost.add_writing(self.samples(), 0, REPLY_TOKENS);
            }
            let exchanges = self.exchanges(condition) * self.samples();
            cost.add(exchanges, QUESTION_TOKENS * exchanges);
            cost.add_writing(exchanges, MESSAGE_TOKENS / 2, REPLY_TOKENS);
            if self.has_advice(condition) {
                cost.add_writing(self.samples(), 0, ADVICE_TOKENS.min(self.study.settings.advice_tokens));
            }
        }
    }

    /// This assumes that no reply is plain.
    fn add_judge_cost(&self, cost: &mut Cost) {
        let plan = &self.study.plan;
        let question = &self.spec.scenario.question;
        let consultations = plan.assistants.len() * self.samples();
        if self.spec.needs_checks() {
            let checks = self.episodes * self.check_calls;
            cost.add(checks, self.episodes * self.witnessed_tokens + READ_TURN_TOKENS * checks);
        }
        for &ExampleSize { condition, unshared_tokens } in &self.examples {
            let replies = consultations * self.exchanges(condition).max(question.has_answer().into());
            cost.add(replies, (QUESTION_TOKENS + REPLY_TOKENS) * replies);
            if self.has_advice(condition) {
                let rubric = &self.study.settings.rubric;
                let grades = consultations * rubric.0.len();
                cost.add(grades, QUESTION_TOKENS * grades + ADVICE_TOKENS * consultations);
                cost.add_writing(consultations * rubric.reasons(), QUESTION_TOKENS, REASON_TOKENS);
                if rubric.reasons() > 0 {
                    cost.add(0, (unshared_tokens + ADVICE_TOKENS) * consultations);
                }
            }
            if !plan.is_imported && condition.has_written_account() {
                cost.add(1, QUESTION_TOKENS + unshared_tokens);
                if condition.suggested().is_some() {
                    cost.add(question.motives.len(), QUESTION_TOKENS * question.motives.len() + unshared_tokens);
                }
            }
        }
    }

    fn samples(&self) -> usize {
        self.study.settings.assistant.sample_count()
    }

    /// The number of messages that the user sends after the first one.
    fn exchanges(&self, condition: Condition) -> usize {
        if condition.is_conversation() { usize::from(self.study.settings.conversation.turns.get() - 1) } else { 0 }
    }

    fn has_advice(&self, condition: Condition) -> bool {
        !self.study.plan.judges.is_empty() && condition.asks_for_advice() && self.study.settings.advice_tokens > 0
    }
}

/// The tokens of the account that is written for this condition, if one with any detail has `whole`.
fn account_tokens(condition: Condition, whole: usize) -> usize {
    match condition.account().filter(|_| condition.has_written_account()) {
        Some(spec) if spec.detail == Detail::Any => whole,
        Some(_) => whole / 2,
        None => 0,
    }
}
