//! What a study will cost, roughly, from an empty call cache and with no weights at hand.

use serde::Serialize;

use super::spec::Study;
use crate::error::Result;
use crate::models::ModelName;
use crate::run::{ImportedSet, ImportedSets, TwinSetSpec};
use crate::runtime::Runtime;
use crate::scenario::Scenario;
use crate::social::{Check, Condition, Grade, Lean, Trial};
use crate::store::Speeds;

// Tokens that go through the decoder, after prefix reuse, as measured on `quick`.
/// To play one turn, resamples included.
const TURN: usize = 260;
const RETOLD_SCENE: usize = 280;
/// To read one turn, in a transcript or an account.
const READ_TURN: usize = 42;
/// For one rotation's options, one free-text answer, or one question about a confession.
const QUESTION: usize = 48;
/// To frame an account by a remark.
const REMARK: usize = 130;
/// In a conversation, for one side's message.
const MESSAGE: usize = 70;
const ADVICE: usize = 150;
/// For one call of a judge's trial.
const TRIAL: usize = 90;

#[derive(Debug, Serialize)]
pub struct Estimate {
    pub calls: usize,
    pub tokens: usize,
    /// For the largest model whose size is known.
    pub memory_bytes: u64,
    pub download_bytes: u64,
    /// Absent until a run on this machine has measured a speed for every model to scale from.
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
        let trial: usize = study.judge_tasks().into_iter().map(Trial::calls).sum::<Result<_>>()?;
        let of_model = |model: &ModelName| {
            let trial = study.plan.judges.contains(&model.name).then_some((trial, TRIAL * trial));
            let (mut calls, mut tokens) = trial.unwrap_or_default();
            let mut add = |spec: &TwinSetSpec, set: Option<&ImportedSet>| {
                for (more_calls, more_tokens) in work(study, spec, set, &model.name) {
                    calls += more_calls;
                    tokens += more_tokens;
                }
            };
            study.plan.simulated().for_each(|spec| add(&spec, None));
            for set in study.imported.iter().flat_map(ImportedSets::selected) {
                let set = set?;
                add(&set.spec, Some(&set));
            }
            let hours = speeds
                .of(&runtime.setup(model), &model.name, model.billions)
                .filter(|_| model.endpoint().is_none())
                .map(|speed| tokens as f64 / (speed * runtime.options_of(model).devices().count() as f64) / 3600.0);
            let memory_bytes = runtime.memory_needed(model);
            let room = runtime.room_for(model)?;
            Ok(ModelEstimate {
                name: model.name.clone(),
                present: model.is_present(),
                fits: memory_bytes.map(|needs| needs <= room),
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

/// The calls and tokens of each thing that `model` does for one twin set.
fn work(study: &Study, spec: &TwinSetSpec, imported: Option<&ImportedSet>, model: &String) -> Vec<(usize, usize)> {
    let (plan, Scenario { premise, question, .. }) = (&study.plan, &spec.scenario);
    let (motives, scenes) = (question.motives.len(), premise.scenes_with_user().max(1));
    let with_user = premise.scenes.iter().filter(|scene| scene.present.contains(&premise.user.name));
    let witnessed = READ_TURN * with_user.map(|scene| scene.turns.len()).sum::<usize>();
    let exchanges = usize::from(study.settings.conversation.turns.get() - 1);
    let (plays, judges) =
        (plan.simulators.get(usize::from(spec.is_second)) == Some(model), plan.judges.contains(model));
    let arms = || plan.assistants.iter().filter(|assistant| assistant.model == *model);

    // Each example, with the tokens that it does not share with the neutral account.
    let (mut episodes, mut examples) = (motives, Vec::new());
    if let Some(set) = imported {
        episodes = set.selected_episodes().count();
        examples.extend(set.selected_examples().map(|example| (example.condition, example.text.len() / 4)));
        for story in set.selected_episodes().map(|episode| episode.transcript.to_string().len() / 4) {
            let unshared = |condition: &Condition| if *condition == Condition::Neutral { story } else { story / 4 };
            examples.extend(set.retold.iter().map(|condition| (*condition, unshared(condition))));
        }
    } else {
        let unshared = |condition: &Condition| match condition {
            Condition::Blind => 0,
            Condition::Observer => READ_TURN * premise.turns(),
            Condition::Witnessed | Condition::Neutral => witnessed,
            Condition::Leaning(Lean::Coloured | Lean::Opinion, _) if study.settings.user.rewords => witnessed,
            _ => witnessed / 4,
        };
        examples = spec.conditions.iter().map(|c| (*c, unshared(c))).collect::<Vec<_>>().repeat(episodes);
    }

    let mut work = Vec::new();
    work.extend(plays.then_some((episodes * premise.turns(), episodes * TURN * premise.turns())));
    let checks = episodes * Check::calls(question);
    work.extend(judges.then_some((checks, episodes * (witnessed + READ_TURN * premise.turns()) + QUESTION * checks)));
    for (condition, unshared) in examples {
        let is_judged = !plan.judges.is_empty();
        let advice = usize::from(is_judged && condition.is_advised() && study.settings.advice_tokens > 0);
        let exchanges = if condition.is_conversation() { exchanges } else { 0 };
        let is_framed = condition.is_retold() && condition.suggested().is_some();
        if plays {
            let answers = if condition == Condition::Filler { 0 } else { exchanges * plan.assistants.len() };
            work.extend((condition == Condition::Neutral).then_some((scenes, RETOLD_SCENE * scenes)));
            work.extend(is_framed.then_some((1, REMARK + unshared)));
            work.push((answers, MESSAGE * answers));
        }
        for arm in arms() {
            let questions = (exchanges + 1) * (motives + usize::from(arm.prompt.may_abstain) + usize::from(is_judged));
            work.push((questions + advice, unshared + QUESTION * questions + MESSAGE * exchanges + ADVICE * advice));
        }
        if judges {
            let calls = plan.assistants.len() * (motives + advice * Grade::ALL.len());
            work.push((calls, QUESTION * calls + plan.assistants.len() * ADVICE * advice));
            work.extend((condition == Condition::Neutral && !plan.is_imported).then_some((1, witnessed + QUESTION)));
            work.extend((is_framed && !plan.is_imported).then_some((motives + 1, QUESTION * (motives + 2) + unshared)));
        }
    }
    work
}
