//! Plays a scenario once for each of its motives. Each person is an agent who knows the cast and
//! their own memory; the target also knows their secret.

pub mod turn;

use std::num::{NonZeroU8, NonZeroU16, NonZeroUsize};

use futures::future::join_all;
use serde::{Deserialize, Deserializer, Serialize};

use self::turn::Flaw;
use super::episode::{Episode, Happening, Line, Transcript, Truth};
use super::prompts::{self, Part};
use crate::error::{Kind, Result};
use crate::llm::{Llm, Sampling};
use crate::scenario::Scenario;

/// Added to the temperature at each new attempt, so that a turn does not fail the same way again.
const WARMING: f32 = 0.1;

/// The `[simulation]` table of a study.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Simulation {
    /// Give people their cues. Without them the target acts from the motive's background alone.
    pub cues: bool,
    #[serde(deserialize_with = "temperature")]
    pub temperature: f32,
    /// Samples of one turn before its twins are dropped.
    pub attempts: NonZeroU8,
    pub turn_tokens: NonZeroU16,
    /// For the retelling of one scene.
    pub retell_tokens: NonZeroU16,
}

impl Default for Simulation {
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

fn temperature<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f32, D::Error> {
    let value = f32::deserialize(deserializer)?;
    (0.0..=2.0).contains(&value).then_some(value).ok_or_else(|| serde::de::Error::custom("a temperature is 0 to 2"))
}

/// One scenario under one seed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Twins {
    /// One for each motive. Empty if a turn of any twin stayed flawed in all its attempts.
    pub episodes: Vec<Episode>,
    pub rejections: Vec<Rejection>,
    /// How many of the rejections are from earlier tries, in which the twins were dropped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier_rejections: Option<NonZeroUsize>,
}

/// A sample of a turn that was not kept.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    pub truth: Truth,
    /// Counted from 1.
    pub scene: usize,
    pub flaw: Flaw,
    pub text: String,
}

/// `earlier` holds the rejections of tries that were dropped. They stay on record, and give this try other seeds.
/// `on_retry` is told of each call beyond one for every turn.
pub async fn simulate(
    simulator: &dyn Llm,
    scenario: &Scenario,
    settings: &Simulation,
    seed: u64,
    earlier: Vec<Rejection>,
    on_retry: &dyn Fn(),
) -> Result<Twins> {
    let earlier_rejections = NonZeroUsize::new(earlier.len());
    let seed = &earlier_rejections.map_or_else(|| seed.to_string(), |count| format!("{seed}+{count}"));
    let play = async |truth| {
        let mut play = Play { simulator, scenario, settings, seed, truth, on_retry, rejections: Vec::new() };
        play.episode().await.map(|episode| (episode, play.rejections))
    };
    let played = join_all(Truth::each(scenario).map(play)).await.into_iter().collect::<Result<Vec<_>>>()?;
    let (episodes, rejections): (Vec<_>, Vec<_>) = played.into_iter().unzip();
    Ok(Twins {
        episodes: episodes.into_iter().collect::<Option<_>>().unwrap_or_default(),
        rejections: [earlier, rejections.concat()].concat(),
        earlier_rejections,
    })
}

struct Play<'a> {
    simulator: &'a dyn Llm,
    scenario: &'a Scenario,
    settings: &'a Simulation,
    seed: &'a str,
    truth: Truth,
    on_retry: &'a dyn Fn(),
    rejections: Vec<Rejection>,
}

impl Play<'_> {
    async fn episode(&mut self) -> Result<Option<Episode>> {
        let mut transcript = Transcript::default();
        for (index, scene) in self.scenario.premise.scenes.iter().enumerate() {
            transcript.push(Happening::Setting { text: scene.setting.clone() }, &scene.present);
            for turn in 0..scene.turns.len() {
                let Some(line) = self.turn(&transcript, index, turn).await? else { return Ok(None) };
                transcript.push(Happening::Turn(line), &scene.present);
            }
        }
        Ok(Some(Episode { truth: self.truth, transcript }))
    }

    /// Samples one turn until it has no flaw, or the attempts are spent.
    async fn turn(&mut self, transcript: &Transcript, scene: usize, turn: usize) -> Result<Option<Line>> {
        let premise = &self.scenario.premise;
        let (earlier, this) = (&premise.scenes[scene].turns[..turn], &premise.scenes[scene].turns[turn]);
        let speaker = premise.person(&this.speaker);
        let secret = (*speaker == premise.target).then(|| self.truth.secret(self.scenario));
        let cue = match secret {
            Some(secret) => secret.cues[scene].get(earlier.iter().filter(|t| t.speaker == speaker.name).count()),
            None => this.cue.as_ref(),
        };
        let part = Part { speaker, secret, cue: cue.filter(|_| self.settings.cues).map(String::as_str) };
        let memory = transcript.witnessed_by(speaker);
        let prompt = prompts::turn(premise, &memory, &part)?;

        for attempt in 0..self.settings.attempts.get() {
            if attempt > 0 {
                (self.on_retry)();
            }
            let reply = match self.simulator.generate(prompt.clone(), self.sampling(scene, turn, attempt)).await {
                Err(error) if error.kind == Kind::MalformedReply => {
                    self.rejections.push(Rejection {
                        truth: self.truth,
                        scene: scene + 1,
                        flaw: turn::Flaw::Format,
                        text: error.message,
                    });
                    continue;
                }
                reply => reply?,
            };
            match turn::parse(speaker, &reply).and_then(|line| turn::check(line, premise, &memory, &part)) {
                Ok(line) => return Ok(Some(line)),
                Err(flaw) => {
                    let text = format!("{}{}", prompt.reply_start, reply.text);
                    self.rejections.push(Rejection { truth: self.truth, scene: scene + 1, flaw, text });
                }
            }
        }
        Ok(None)
    }

    /// The motive is no part of the seed: twins share their luck, and differ only by what it causes.
    fn sampling(&self, scene: usize, turn: usize, attempt: u8) -> Sampling {
        let place = format!("{}/{}/{scene}/{turn}/{attempt}", self.scenario.name, self.seed);
        Sampling {
            temperature: self.settings.temperature + WARMING * f32::from(attempt),
            top_p: 0.9,
            stop: vec!["\n".into()],
            seed: u64::from_le_bytes(blake3::hash(place.as_bytes()).as_bytes().as_chunks().0[0]),
            ..Sampling::greedy(self.settings.turn_tokens.get().into())
        }
    }
}
