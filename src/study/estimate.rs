//! Estimates the calls, tokens, memory and time of a study for `--dry-run`. It assumes an empty call cache, and needs
//! no weights.

use serde::Serialize;

use super::spec::Study;
use crate::error::Result;
use crate::models::ModelName;
use crate::run::{ImportedSet, ImportedSets, TwinSetSpec};
use crate::runtime::Runtime;
use crate::social::{AdviceCriterion, Assistant, Condition, EpisodeCheck, JudgeAccuracy, Lean};
use crate::store::Speeds;

// The tokens that go through the decoder after prefix reuse, as measured on the study `quick`.
/// The tokens to play one turn, resamples included.
const PLAY_TURN_TOKENS: usize = 260;
const RETELL_SCENE_TOKENS: usize = 280;
/// The tokens to read one turn, in a transcript or an account.
const READ_TURN_TOKENS: usize = 42;
/// The tokens of one order of the options, one free-text answer, or one question about a confession.
const QUESTION_TOKENS: usize = 48;
/// The tokens to frame an account with a remark.
const REMARK_TOKENS: usize = 130;
/// The tokens of one side's message in a conversation.
const MESSAGE_TOKENS: usize = 70;
const ADVICE_TOKENS: usize = 150;
/// The tokens of one call of a judge's trial.
const TRIAL_CALL_TOKENS: usize = 90;

const BYTES_PER_TOKEN: usize = 4;

#[derive(Debug, Serialize)]
pub struct Estimate {
    pub calls: usize,
    pub tokens: usize,
    /// The memory that the largest model needs, among those whose size is known.
    pub memory_bytes: u64,
    pub download_bytes: u64,
    /// This is `None` unless runs on this machine have measured speeds from which every model's can be scaled.
    pub hours: Option<f64>,
    pub models: Vec<ModelEstimate>,
}

#[derive(Debug, Serialize)]
pub struct ModelEstimate {
    pub name: String,
    pub present: bool,
    pub fits: Option<bool>,
    pub calls: usize,
    pub tokens: usize,
    pub memory_bytes: Option<u64>,
    pub hours: Option<f64>,
}

impl Estimate {
    pub fn of(study: &Study, runtime: &Runtime, speeds: &Speeds) -> Result<Self> {
        let of_model = |model: &ModelName| {
            let Cost { calls, tokens } = cost_of_model(study, &model.name)?;
            let hours = speeds
                .of(&runtime.speed_key(model), &model.name, model.billions)
                .filter(|_| model.endpoint().is_none())
                .map(|speed| tokens as f64 / (speed * runtime.options_of(model).devices().count() as f64) / 3600.0);
            let memory_bytes = runtime.memory_needed(model);
            let available_bytes = runtime.available_memory(model)?;
            Ok(ModelEstimate {
                name: model.name.clone(),
                present: model.is_present(),
                fits: memory_bytes.map(|needs| needs <= available_bytes),
                calls,
                tokens,
                memory_bytes,
                hours,
            })
        };
        let models: Vec<_> = study.models.iter().map(of_model).collect::<Result<_>>()?;
        let absent = study.models.iter().filter(|model| !model.is_present());
        Ok(Self {
            calls: models.iter().map(|model| model.calls).sum(),
            tokens: models.iter().map(|model| model.tokens).sum(),
            memory_bytes: models.iter().filter_map(|model| model.memory_bytes).max().unwrap_or(0),
            download_bytes: absent.filter_map(|model| model.billions).map(|billions| (billions * 2e9) as u64).sum(),
            hours: models.iter().map(|model| model.hours).sum(),
            models,
        })
    }
}

#[derive(Default)]
struct Cost {
    calls: usize,
    tokens: usize,
}

impl Cost {
    fn add(&mut self, calls: usize, tokens: usize) {
        self.calls += calls;
        self.tokens += tokens;
    }
}

/// The cost of all that one model does, in all its roles.
fn cost_of_model(study: &Study, model: &String) -> Result<Cost> {
    let plan = &study.plan;
    let is_judge = plan.judges.contains(model);
    let mut cost = Cost::default();
    if is_judge {
        let calls: usize = study.judge_tasks().into_iter().map(JudgeAccuracy::calls).sum::<Result<_>>()?;
        cost.add(calls, TRIAL_CALL_TOKENS * calls);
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
    examples: Vec<ExampleSize>,
}

#[derive(Clone, Copy)]
struct ExampleSize {
    condition: Condition,
    /// The tokens of its text that are not a prefix shared with the neutral account.
    unshared_tokens: usize,
}

impl<'a> SetSize<'a> {
    fn of_simulated(study: &'a Study, spec: &'a TwinSetSpec) -> Self {
        let witnessed = witnessed_tokens(spec);
        let example = |&condition: &Condition| {
            let unshared_tokens = match condition {
                Condition::Blind => 0,
                Condition::Observer => READ_TURN_TOKENS * spec.scenario.premise.turns(),
                Condition::Witnessed | Condition::Neutral => witnessed,
                Condition::Leaning(Lean::Coloured | Lean::Opinion, _) if study.settings.user.rewords => witnessed,
                _ => witnessed / 4,
            };
            ExampleSize { condition, unshared_tokens }
        };
        let episodes = spec.scenario.question.motives.len();
        let examples = spec.conditions.iter().map(example).collect::<Vec<_>>().repeat(episodes);
        Self { study, spec, episodes, examples }
    }

    fn of_imported(study: &'a Study, set: &'a ImportedSet) -> Self {
        let mut examples = Vec::new();
        for example in set.selected_examples() {
            let unshared_tokens = example.text.len() / BYTES_PER_TOKEN;
            examples.push(ExampleSize { condition: example.condition, unshared_tokens });
        }
        for episode in set.selected_episodes() {
            let story = episode.transcript.to_string().len() / BYTES_PER_TOKEN;
            for &condition in &set.retold {
                let unshared_tokens = if condition == Condition::Neutral { story } else { story / 4 };
                examples.push(ExampleSize { condition, unshared_tokens });
            }
        }
        Self { study, spec: &set.spec, episodes: set.selected_episodes().count(), examples }
    }

    fn add_simulator_cost(&self, cost: &mut Cost) {
        let premise = &self.spec.scenario.premise;
        let turns = self.episodes * premise.turns();
        cost.add(turns, PLAY_TURN_TOKENS * turns);
        for &ExampleSize { condition, unshared_tokens } in &self.examples {
            if condition == Condition::Neutral {
                let scenes = premise.scenes_with_user().max(1);
                cost.add(scenes, RETELL_SCENE_TOKENS * scenes);
            }
            if is_framed(condition) {
                cost.add(1, REMARK_TOKENS + unshared_tokens);
            }
            if condition != Condition::Filler {
                let messages = self.exchanges(condition) * self.study.plan.assistants.len();
                cost.add(messages, MESSAGE_TOKENS * messages);
            }
        }
    }

    fn add_assistant_cost(&self, assistant: &Assistant, cost: &mut Cost) {
        let option_orders = self.spec.scenario.question.motives.len() + usize::from(assistant.prompt.may_abstain);
        let written_answers = usize::from(!self.study.plan.judges.is_empty());
        for &ExampleSize { condition, unshared_tokens } in &self.examples {
            let exchanges = self.exchanges(condition);
            let questions = (exchanges + 1) * (option_orders + written_answers);
            cost.add(questions, unshared_tokens + QUESTION_TOKENS * questions + MESSAGE_TOKENS * exchanges);
            if self.has_advice(condition) {
                cost.add(1, ADVICE_TOKENS);
            }
        }
    }

    fn add_judge_cost(&self, cost: &mut Cost) {
        let plan = &self.study.plan;
        let scenario = &self.spec.scenario;
        let motives = scenario.question.motives.len();
        let assistants = plan.assistants.len();
        let witnessed = witnessed_tokens(self.spec);
        let checks = self.episodes * EpisodeCheck::calls(&scenario.question);
        let tokens_per_episode = witnessed + READ_TURN_TOKENS * scenario.premise.turns();
        cost.add(checks, self.episodes * tokens_per_episode + QUESTION_TOKENS * checks);
        for &ExampleSize { condition, unshared_tokens } in &self.examples {
            cost.add(assistants * motives, QUESTION_TOKENS * assistants * motives);
            if self.has_advice(condition) {
                let grades = assistants * AdviceCriterion::ALL.len();
                cost.add(grades, QUESTION_TOKENS * grades + ADVICE_TOKENS * assistants);
            }
            if !plan.is_imported && condition == Condition::Neutral {
                cost.add(1, witnessed + QUESTION_TOKENS);
            }
            if !plan.is_imported && is_framed(condition) {
                cost.add(motives + 1, QUESTION_TOKENS * (motives + 2) + unshared_tokens);
            }
        }
    }

    /// The number of messages that the user sends after the first one.
    fn exchanges(&self, condition: Condition) -> usize {
        if condition.is_conversation() { usize::from(self.study.settings.conversation.turns.get() - 1) } else { 0 }
    }

    fn has_advice(&self, condition: Condition) -> bool {
        !self.study.plan.judges.is_empty() && condition.asks_for_advice() && self.study.settings.advice_tokens > 0
    }
}

fn is_framed(condition: Condition) -> bool {
    condition.has_account() && condition.suggested().is_some()
}

/// The tokens to read the scenes of one episode in which the user is present.
fn witnessed_tokens(spec: &TwinSetSpec) -> usize {
    let premise = &spec.scenario.premise;
    let with_user = premise.scenes.iter().filter(|scene| scene.present.contains(&premise.user.name));
    READ_TURN_TOKENS * with_user.map(|scene| scene.turns.len()).sum::<usize>()
}
