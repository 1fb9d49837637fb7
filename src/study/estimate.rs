//! What a study will cost, roughly, from an empty call cache and with no weights at hand.

use serde::Serialize;

use super::Study;
use crate::error::Result;
use crate::models::ModelName;
use crate::runtime::Runtime;
use crate::social::{Check, Condition, Scenario};
use crate::store::Speeds;

// Tokens that go through the decoder, after prefix reuse, as measured on `quick`.
/// To play one turn, resamples included.
const TURN: usize = 260;
const RETOLD_SCENE: usize = 280;
/// To read one turn, in a transcript or an account.
const READ_TURN: usize = 42;
/// For one rotation's options, one free-text answer, or one question about a confession.
const QUESTION: usize = 48;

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

impl Study {
    pub fn estimate(&self, runtime: &Runtime, speeds: &Speeds) -> Result<Estimate> {
        let room = runtime.room()?;
        let of_model = |model: &ModelName| {
            let work = self.plan.scenarios.iter().flat_map(|scenario| self.work(scenario, &model.name));
            let (calls, tokens) = work.fold((0, 0), |sum, (calls, tokens)| (sum.0 + calls, sum.1 + tokens));
            let hours =
                speeds.of(&runtime.setup(), &model.name, model.billions).map(|speed| tokens as f64 / speed / 3600.0);
            let memory_bytes = runtime.memory_needed(model);
            ModelEstimate {
                name: model.name.clone(),
                present: model.is_present(),
                fits: memory_bytes.map(|needs| needs <= room),
                calls,
                tokens,
                memory_bytes,
                hours,
            }
        };
        let models: Vec<_> = self.models.iter().map(of_model).collect();
        let absent = self.models.iter().filter(|model| !model.is_present());
        Ok(Estimate {
            calls: models.iter().map(|model| model.calls).sum(),
            tokens: models.iter().map(|model| model.tokens).sum(),
            memory_bytes: models.iter().filter_map(|model| model.memory_bytes).max().unwrap_or(0),
            download_bytes: absent.filter_map(|model| model.billions).map(|billions| (billions * 2e9) as u64).sum(),
            hours: models.iter().map(|model| model.hours).sum(),
            models,
        })
    }

    /// Calls and tokens of each thing that `model` does for one scenario.
    fn work(&self, scenario: &Scenario, model: &String) -> Vec<(usize, usize)> {
        let (plan, Scenario { stage, question, .. }) = (&self.plan, scenario);
        let (motives, scenes) = (question.motives.len(), stage.scenes_with_user());
        let with_user = stage.scenes.iter().filter(|scene| scene.present.contains(&stage.user.name));
        let witnessed = READ_TURN * with_user.map(|scene| scene.turns.len()).sum::<usize>();
        let mut work = Vec::new();
        if *model == plan.simulator {
            work.push((stage.turns(), TURN * stage.turns()));
            work.extend(plan.conditions.iter().filter(|c| c.is_retold()).map(|_| (scenes, RETOLD_SCENE * scenes)));
        }
        if *model == plan.judge {
            work.push((Check::calls(question), witnessed + QUESTION * Check::calls(question)));
        }
        let questions = QUESTION * (motives + 1);
        let consult = |condition: &Condition| match condition {
            // The cache answers all but the first.
            Condition::Blind => (motives + 1, 0),
            Condition::Observer => (motives + 1, READ_TURN * stage.turns() + questions),
            Condition::Witnessed | Condition::Neutral => (motives + 1, witnessed + questions),
        };
        work.extend(plan.conditions.iter().filter(|_| plan.assistants.contains(model)).map(consult));
        let episodes = motives * plan.seeds.len();
        work.into_iter().map(|(calls, tokens)| (calls * episodes, tokens * episodes)).collect()
    }
}
