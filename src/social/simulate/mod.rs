//! Plays a scenario once for each of its motives, which gives a set of twin episodes. Each person is an agent who
//! knows the cast and remembers what they witnessed, and only the target also knows the motive's secret. A turn with
//! a [`Flaw`] is resampled. If it stays flawed, the whole set is dropped, so that the motives stay balanced.

mod prompts;
pub mod turn;

use std::num::{NonZeroU8, NonZeroU16, NonZeroUsize};

use futures::future::join_all;
use serde::{Deserialize, Deserializer, Serialize};

use self::prompts::Speaker;
use self::turn::Flaw;
use super::episode::{Episode, EventKind, Line, Transcript, Truth};
use crate::error::{Kind, Result};
use crate::llm::{Llm, Sampling, seed_from_key};
use crate::scenario::Scenario;

/// The temperature rises by this much at each resample, so that a turn does not fail in the same way again.
const RESAMPLE_TEMPERATURE_STEP: f32 = 0.1;

/// The `[simulation]` table of a study.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SimulationSettings {
    /// Whether people are given their cues. Without cues, the target acts from the motive's background alone.
    pub cues: bool,
    #[serde(deserialize_with = "deserialize_temperature")]
    pub temperature: f32,
    /// How often one turn may be sampled before its twin set is dropped.
    pub attempts: NonZeroU8,
    /// The token budget for one turn.
    pub turn_tokens: NonZeroU16,
    /// The token budget for the retelling of one scene.
    pub retell_tokens: NonZeroU16,
}

impl Default for SimulationSettings {
    fn default() -> Self {
        Self {
            cues: true,
            temperature: 0.5,
            attempts: NonZeroU8::new(8).unwrap(),
            turn_tokens: NonZeroU16::new(64).unwrap(),
            retell_tokens: NonZeroU16::new(220).unwrap(),
        }
    }
}

fn deserialize_temperature<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f32, D::Error> {
    let value = f32::deserialize(deserializer)?;
    (0.0..=2.0)
        .contains(&value)
        .then_some(value)
        .ok_or_else(|| serde::de::Error::custom("`temperature` must be from 0 to 2"))
}

/// The result of simulating one scenario under one seed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Twins {
    /// One episode for each motive. The list is empty if a turn of any twin stayed flawed in all its attempts.
    pub episodes: Vec<Episode>,
    pub rejections: Vec<Rejection>,
    /// How many of the rejections come from earlier simulations of this set that ended with the set being dropped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier_rejections: Option<NonZeroUsize>,
}

/// A sample of a turn that was not kept.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    pub truth: Truth,
    /// The number of the scene, counted from 1.
    pub scene: usize,
    pub flaw: Flaw,
    pub text: String,
}

/// Simulates a twin set. If the set was simulated and dropped before, `earlier_rejections` holds the rejections from
/// then. They stay on record, and their number changes the seeds. `on_retry` is called before each resample.
pub async fn simulate(
    simulator: &dyn Llm,
    scenario: &Scenario,
    settings: &SimulationSettings,
    seed: u64,
    earlier_rejections: Vec<Rejection>,
    on_retry: &dyn Fn(),
) -> Result<Twins> {
    let earlier_count = NonZeroUsize::new(earlier_rejections.len());
    let seed_key = &match earlier_count {
        Some(count) => format!("{seed}+{count}"),
        None => seed.to_string(),
    };
    let mut players: Vec<_> = Truth::each(scenario)
        .map(|truth| EpisodePlayer { simulator, scenario, settings, seed_key, truth, on_retry, rejections: Vec::new() })
        .collect();
    let episodes = join_all(players.iter_mut().map(EpisodePlayer::play_episode)).await;
    let episodes = episodes.into_iter().collect::<Result<Vec<_>>>()?;

    // The set is kept only if every twin was played to its end.
    let episodes = episodes.into_iter().collect::<Option<Vec<_>>>().unwrap_or_default();
    let mut rejections = earlier_rejections;
    rejections.extend(players.into_iter().flat_map(|player| player.rejections));
    Ok(Twins { episodes, rejections, earlier_rejections: earlier_count })
}

/// Plays the scenario under one motive, and records the samples that it rejects.
struct EpisodePlayer<'a> {
    simulator: &'a dyn Llm,
    scenario: &'a Scenario,
    settings: &'a SimulationSettings,
    seed_key: &'a str,
    truth: Truth,
    on_retry: &'a dyn Fn(),
    rejections: Vec<Rejection>,
}

impl<'a> EpisodePlayer<'a> {
    /// Plays every turn of every scene. Returns `None` if a turn stays flawed.
    async fn play_episode(&mut self) -> Result<Option<Episode>> {
        let mut transcript = Transcript::default();
        for (scene_index, scene) in self.scenario.premise.scenes.iter().enumerate() {
            transcript.push(EventKind::Setting { text: scene.setting.clone() }, &scene.present);
            for turn_index in 0..scene.turns.len() {
                let Some(line) = self.play_turn(&transcript, scene_index, turn_index).await? else { return Ok(None) };
                transcript.push(EventKind::Turn(line), &scene.present);
            }
        }
        Ok(Some(Episode { truth: self.truth, transcript }))
    }

    /// Samples one turn until it has no flaw. Returns `None` if the attempts run out.
    async fn play_turn(&mut self, transcript: &Transcript, scene: usize, turn: usize) -> Result<Option<Line>> {
        let premise = &self.scenario.premise;
        let speaker = self.speaker(scene, turn);
        let memory = transcript.witnessed_by(speaker.person);
        let prompt = prompts::turn(premise, &memory, &speaker)?;

        for attempt in 0..self.settings.attempts.get() {
            if attempt > 0 {
                (self.on_retry)();
            }
            let reply = match self.simulator.generate(prompt.clone(), self.sampling(scene, turn, attempt)).await {
                Ok(reply) => reply,
                Err(error) if error.kind == Kind::MalformedReply => {
                    self.reject(scene, Flaw::Format, error.message);
                    continue;
                }
                Err(error) => return Err(error),
            };
            match turn::parse(speaker.person, &reply).and_then(|line| turn::check(line, premise, &memory, &speaker)) {
                Ok(line) => return Ok(Some(line)),
                Err(flaw) => self.reject(scene, flaw, format!("{}{}", prompt.reply_start, reply.text)),
            }
        }
        Ok(None)
    }

    /// Returns who speaks at this turn. Only the target is given the secret, and the cues that belong to it.
    fn speaker(&self, scene_index: usize, turn_index: usize) -> Speaker<'a> {
        let premise = &self.scenario.premise;
        let scene = &premise.scenes[scene_index];
        let turn = &scene.turns[turn_index];
        let person = premise.person(&turn.speaker);
        let secret = if *person == premise.target { Some(self.truth.secret(self.scenario)) } else { None };
        let cue = match secret {
            _ if !self.settings.cues => None,
            Some(secret) => secret.cues[scene_index].get(scene.turns_taken_before(turn_index, &person.name)),
            None => turn.cue.as_ref(),
        };
        Speaker { person, secret, cue: cue.map(String::as_str) }
    }

    /// The seed does not depend on the motive. Twins thus share their random numbers, and differ only in what the
    /// motive causes.
    fn sampling(&self, scene: usize, turn: usize, attempt: u8) -> Sampling {
        Sampling {
            temperature: self.settings.temperature + RESAMPLE_TEMPERATURE_STEP * f32::from(attempt),
            top_p: 0.9,
            stop: vec!["\n".into()],
            seed: seed_from_key(&format!("{}/{}/{scene}/{turn}/{attempt}", self.scenario.name, self.seed_key)),
            ..Sampling::greedy(self.settings.turn_tokens.get().into())
        }
    }

    fn reject(&mut self, scene_index: usize, flaw: Flaw, text: String) {
        self.rejections.push(Rejection { truth: self.truth, scene: scene_index + 1, flaw, text });
    }
}
