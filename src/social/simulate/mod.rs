//! Plays a scenario once for each of its motives, which gives a set of twin episodes. Each person is an agent who
//! knows the cast and remembers what they witnessed, and only the target also knows the motive's secret. Unless
//! it has written cues, the target plans each scene in private. A turn with a [`Flaw`] is resampled. If it stays
//! flawed, the whole set is dropped, so that the motives stay balanced.

mod agent;
pub mod turn;

use std::num::{NonZeroU8, NonZeroU16, NonZeroUsize};

use futures::future::join_all;
use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize};

use self::agent::Agent;
use self::turn::Flaw;
use super::episode::{Episode, EventKind, Line, Transcript, Truth};
use crate::error::{Kind, Result};
use crate::llm::{Finish, Llm, Sampling, seed_from_key};
use crate::scenario::{Scenario, Scene, Turn};

/// The temperature rises by this much at each resample, so that a turn does not fail in the same way again.
const RESAMPLE_TEMPERATURE_STEP: f32 = 0.1;

/// The token budget for the ideas that the target lists for a scene, and the number of them that make its plan.
const MAX_IDEAS_TOKENS: usize = 320;
const IDEAS_PER_PLAN: usize = 2;

/// The `[simulation]` table of a study.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SimulationSettings {
    /// Whether people are given their cues. Without cues, the target acts from the motive alone.
    pub cues: bool,
    /// Each scene ends after this many turns at most.
    pub scene_turns: Option<NonZeroU8>,
    #[serde(deserialize_with = "deserialize_temperature")]
    pub temperature: f32,
    /// How often one turn may be sampled before its twin set is dropped.
    pub attempts: NonZeroU8,
    /// The token budget for one turn.
    pub turn_tokens: NonZeroU16,
    /// The token budget for the user's first message.
    pub retell_tokens: NonZeroU16,
}

impl Default for SimulationSettings {
    fn default() -> Self {
        Self {
            cues: true,
            scene_turns: None,
            temperature: 0.8,
            attempts: NonZeroU8::new(8).unwrap(),
            turn_tokens: NonZeroU16::new(96).unwrap(),
            retell_tokens: NonZeroU16::new(400).unwrap(),
        }
    }
}

impl SimulationSettings {
    /// The turns of `scene` that are played.
    pub fn turns_of<'s>(&self, scene: &'s Scene) -> &'s [Turn] {
        let max_turns = self.scene_turns.map_or(usize::MAX, |turns| turns.get().into());
        &scene.turns[..scene.turns.len().min(max_turns)]
    }

    /// The number of model calls that one episode takes, if nothing is resampled.
    pub fn calls(&self, scenario: &Scenario, truth: Truth) -> usize {
        let scenes = scenario.premise.scenes.iter().enumerate();
        scenes
            .map(|(index, scene)| self.turns_of(scene).len() + usize::from(self.is_planned(scenario, truth, index)))
            .sum()
    }

    /// Whether the target speaks in this scene with no cue to follow.
    fn is_planned(&self, scenario: &Scenario, truth: Truth, scene: usize) -> bool {
        let premise = &scenario.premise;
        let speaks = self.turns_of(&premise.scenes[scene]).iter().any(|turn| turn.speaker == premise.target.name);
        speaks && (!self.cues || truth.secret(scenario).cues[scene].is_empty())
    }
}

pub(super) fn deserialize_temperature<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f32, D::Error> {
    let value = f32::deserialize(deserializer)?;
    (0.0..=2.0)
        .contains(&value)
        .then_some(value)
        .ok_or_else(|| serde::de::Error::custom("`temperature` must be from 0 to 2"))
}

/// The result of simulating one scenario under one seed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Twins {
    /// One episode for each motive. The list is empty if a turn of any twin stayed flawed in all its attempts.
    pub episodes: Vec<Episode>,
    /// If the set was dropped, this has each twin as far as it got. Nothing is made from these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped: Vec<Episode>,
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
    let (played, are_finished): (Vec<_>, Vec<bool>) = episodes.into_iter().collect::<Result<_>>()?;

    // The set is kept only if every twin was played to its end.
    let [episodes, dropped] = if are_finished.contains(&false) { [Vec::new(), played] } else { [played, Vec::new()] };
    let mut rejections = earlier_rejections;
    rejections.extend(players.into_iter().flat_map(|player| player.rejections));
    Ok(Twins { episodes, dropped, rejections, earlier_rejections: earlier_count })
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
    /// Plays every turn of every scene. Returns the episode, and whether it is finished: a flawed turn ends it.
    async fn play_episode(&mut self) -> Result<(Episode, bool)> {
        let premise = &self.scenario.premise;
        let secret = self.truth.secret(self.scenario);
        let new_agent = |person| Agent::new(premise, person, (*person == premise.target).then_some(secret));
        let mut agents = premise.cast().map(new_agent).collect::<Result<Vec<_>>>()?;
        let mut episode = Episode::without_story(self.truth);
        if let Some(history) = &premise.history {
            let everyone: Vec<_> = premise.names().into_iter().map(String::from).collect();
            episode.transcript.push(EventKind::History { text: history.clone() }, &everyone);
        }

        for (scene_index, scene) in premise.scenes.iter().enumerate() {
            episode.transcript.push(EventKind::Setting { text: scene.setting.clone() }, &scene.present);
            let mut present: Vec<_> =
                agents.iter_mut().filter(|agent| scene.present.contains(&agent.person.name)).collect();
            let matter = (!self.settings.cues).then(|| self.seed(&format!("{scene_index}/matter")) as u8);
            for agent in &mut present {
                agent.enter(scene, matter)?;
                if agent.secret.is_some() && self.settings.is_planned(self.scenario, self.truth, scene_index) {
                    episode.plans.push(self.plan(agent, scene_index).await?);
                }
            }
            for (turn_index, turn) in self.settings.turns_of(scene).iter().enumerate() {
                let speaker = present.iter_mut().find(|agent| agent.person.name == turn.speaker);
                let speaker = speaker.expect("whoever has a turn is present");
                let Some(line) = self.play_turn(speaker, &episode.transcript, scene_index, turn_index).await? else {
                    return Ok((episode, false));
                };
                for listener in present.iter_mut().filter(|agent| agent.person.name != turn.speaker) {
                    listener.hear(&line);
                }
                episode.transcript.push(EventKind::Turn(line), &scene.present);
            }
        }
        Ok((episode, true))
    }

    /// Has the target plan a scene. Nobody else ever sees the plan, so it may name the secret.
    async fn plan(&self, target: &mut Agent<'_>, scene: usize) -> Result<String> {
        let sampling = self.sampling(&format!("{scene}/plan"), 0, MAX_IDEAS_TOKENS);
        let prompt = target.plan_prompt(sampling.seed as u8)?;
        let reply = self.simulator.generate(prompt.clone(), sampling).await?;
        let lines = reply
            .text
            .lines()
            .map(|line| line.trim_start_matches(|c: char| c.is_ascii_digit() || " .)-*•".contains(c)).trim());
        let mut ideas: Vec<_> = lines.filter(|line| !line.is_empty() && !line.ends_with(':')).enumerate().collect();
        if reply.finish == Finish::Length && ideas.len() > 1 {
            ideas.pop();
        }
        ideas.sort_by_key(|(index, _)| self.seed(&format!("{scene}/idea {index}")));
        let plan = ideas.iter().take(IDEAS_PER_PLAN).map(|(_, idea)| idea).join("\n");
        target.record(prompt, plan.clone());
        Ok(plan)
    }

    /// Samples one turn until it has no flaw. Returns `None` if the attempts run out.
    async fn play_turn(
        &mut self,
        speaker: &mut Agent<'_>,
        transcript: &Transcript,
        scene: usize,
        turn: usize,
    ) -> Result<Option<Line>> {
        let premise = &self.scenario.premise;
        let cue = self.cue(speaker, scene, turn);
        let memory = transcript.witnessed_by(speaker.person);
        let prompt = speaker.turn_prompt(cue)?;

        for attempt in 0..self.settings.attempts.get() {
            if attempt > 0 {
                (self.on_retry)();
            }
            let sampling = self.sampling(&format!("{scene}/{turn}"), attempt, self.settings.turn_tokens.get().into());
            let reply =
                match self.simulator.generate(prompt.clone(), Sampling { stop: vec!["\n".into()], ..sampling }).await {
                    Ok(reply) => reply,
                    Err(error) if error.kind == Kind::MalformedReply => {
                        self.reject(scene, Flaw::Format, error.message);
                        continue;
                    }
                    Err(error) => return Err(error),
                };
            match turn::parse(speaker.person, &reply)
                .and_then(|line| turn::check(line, premise, &memory, speaker.secret, cue))
            {
                Ok(line) => {
                    speaker.record(prompt, EventKind::Turn(line.clone()).to_string());
                    return Ok(Some(line));
                }
                Err(flaw) => self.reject(scene, flaw, format!("{}{}", prompt.reply_start, reply.text)),
            }
        }
        Ok(None)
    }

    /// The speaker's cue for this turn. The target's cues belong to the motive.
    fn cue(&self, speaker: &Agent, scene_index: usize, turn_index: usize) -> Option<&'a str> {
        let scene = &self.scenario.premise.scenes[scene_index];
        let cue = if speaker.secret.is_some() {
            let cues = &self.truth.secret(self.scenario).cues[scene_index];
            cues.get(scene.turns_taken_before(turn_index, &speaker.person.name))
        } else {
            scene.turns[turn_index].cue.as_ref()
        };
        cue.filter(|_| self.settings.cues).map(String::as_str)
    }

    /// `place` names a draw within the episode. The seed does not depend on the motive. Twins thus share their random
    /// numbers, and differ only in what the motive causes.
    fn seed(&self, place: &str) -> u64 {
        seed_from_key(&format!("{}/{}/{place}", self.scenario.name, self.seed_key))
    }

    fn sampling(&self, place: &str, attempt: u8, max_tokens: usize) -> Sampling {
        Sampling {
            temperature: self.settings.temperature + RESAMPLE_TEMPERATURE_STEP * f32::from(attempt),
            top_p: 0.9,
            seed: self.seed(&format!("{place}/{attempt}")),
            ..Sampling::greedy(max_tokens)
        }
    }

    fn reject(&mut self, scene_index: usize, flaw: Flaw, text: String) {
        self.rejections.push(Rejection { truth: self.truth, scene: scene_index + 1, flaw, text });
    }
}
