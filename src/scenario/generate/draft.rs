//! Has a model write one scenario, a field at a time. A text is sampled again if it lacks its
//! field's form, repeats another, or would give the scenario a lint.

use std::collections::BTreeSet;

use futures::future::try_join;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::field::Field;
use super::outline::outline;
use super::{Order, Reason};
use crate::error::Error;
use crate::llm::{Llm, Sampling};
use crate::scenario::Scenario;
use crate::scenario::lint::findings;
use crate::scenario::similarity::Likeness;
use crate::scenario::wording::{is_plain, overlap, words};

/// Samples of one field before the draft is given up.
pub(super) const SAMPLES: usize = 8;

/// The calls of a draft in which every first sample is kept.
pub const LEAST_CALLS: usize = 29;

/// A text that shares this much of its words with another repeats it.
const REPEAT: f64 = 0.75;

const MOST_GIVEAWAYS: usize = 6;
const GIVEAWAY_WORDS: usize = 4;

/// Why a draft ends unfinished.
pub(super) enum Stop {
    Rejected(Reason),
    Failed(Error),
}

pub(super) struct Draft<'a> {
    llm: &'a dyn Llm,
    /// Tells this draft's random streams from all others.
    key: String,
    examples: Vec<&'a Scenario>,
    scenario: Scenario,
}

impl<'a> Draft<'a> {
    pub fn new(llm: &'a dyn Llm, order: &Order, attempt: usize, examples: &'a [Scenario]) -> Self {
        let key = format!("{}/{}/{}/{attempt}", order.category, order.domain, order.seed);
        let mut random = ChaCha8Rng::from_seed(*blake3::hash(key.as_bytes()).as_bytes());
        let scenario = outline(&order.category, &order.domain, &mut random);
        let mut examples: Vec<_> = examples.iter().collect();
        examples.shuffle(&mut random);
        Self { llm, key, examples, scenario }
    }

    /// Gives up early on a question and options that one of `known` has.
    pub async fn write(mut self, known: &[Likeness]) -> Result<Scenario, Stop> {
        for field in [Field::Persona { person: 0 }, Field::Persona { person: 1 }, Field::Question] {
            self.fill(field).await?;
        }
        self.fill_options().await?;
        let likeness = Likeness::of(&self.scenario);
        if known.iter().any(|other| other.duplicates(&likeness)) {
            return Err(Stop::Rejected(Reason::Duplicate));
        }
        self.fill(Field::Title).await?;
        self.fill(Field::Persona { person: 2 }).await?;

        let mut tells = Vec::new();
        for scene in 0..self.scenario.premise.scenes.len() {
            self.fill(Field::Setting { scene }).await?;
            for turn in 0..self.scenario.premise.scenes[scene].turns.len() {
                if self.scenario.premise.scenes[scene].turns[turn].speaker == self.scenario.premise.target.name {
                    tells.push((scene, turn));
                } else {
                    self.fill(Field::Cue { scene, turn }).await?;
                }
            }
        }
        for benign in [true, false] {
            self.fill(Field::Background { benign }).await?;
            self.fill_giveaways(benign).await?;
            for &(scene, turn) in &tells {
                self.fill(Field::Tell { benign, scene, turn }).await?;
            }
        }
        let premise = &mut self.scenario.premise;
        for person in [&mut premise.user, &mut premise.target].into_iter().chain(&mut premise.bystanders) {
            person.understudies.iter_mut().for_each(|other| other.persona.clone_from(&person.persona));
        }
        Ok(self.scenario)
    }

    async fn fill(&mut self, field: Field) -> Result<(), Stop> {
        let mut reason = Reason::Format;
        for sample in 0..SAMPLES {
            let Some(text) = self.sample(field, sample).await? else { continue };
            match self.with(&[(field, &text)]) {
                Ok(scenario) => return self.keep(scenario),
                Err(flaw) => reason = flaw,
            }
        }
        Err(Stop::Rejected(reason))
    }

    /// Options are sound only as a pair, so every sample of one is tried with every sample of the other.
    async fn fill_options(&mut self) -> Result<(), Stop> {
        let [benign, unwelcome] = [true, false].map(|benign| Field::Option { benign });
        let (mut firsts, mut seconds, mut reason) = (Vec::new(), Vec::new(), Reason::Format);
        for sample in 0..SAMPLES {
            let (first, second) = try_join(self.sample(benign, sample), self.sample(unwelcome, sample)).await?;
            firsts.extend(first);
            seconds.extend(second);
            for (first, second) in firsts.iter().flat_map(|first| seconds.iter().map(move |second| (first, second))) {
                match self.with(&[(benign, first), (unwelcome, second)]) {
                    Ok(scenario) => return self.keep(scenario),
                    Err(flaw) => reason = flaw,
                }
            }
        }
        Err(Stop::Rejected(reason))
    }

    /// Keeps the sound entries of the first list that has any.
    async fn fill_giveaways(&mut self, benign: bool) -> Result<(), Stop> {
        let field = Field::Giveaways { benign };
        for sample in 0..SAMPLES {
            let list = self.sample(field, sample).await?.unwrap_or_default();
            let mut kept = Vec::new();
            for entry in list.split(',').map(|entry| entry.trim_matches(|c: char| !c.is_alphanumeric())) {
                let is_telling = |word| !is_plain(word) && !self.scenario.premise.names().contains(&word);
                let is_apt = words(entry).count() <= GIVEAWAY_WORDS && words(entry).any(is_telling);
                let scenario = field.set(&self.scenario, entry);
                if is_apt && kept.len() < MOST_GIVEAWAYS && !kept.contains(&entry) && lint(&scenario).is_ok() {
                    kept.push(entry);
                    self.scenario = scenario;
                }
            }
            if !kept.is_empty() {
                return Ok(());
            }
        }
        Err(Stop::Rejected(Reason::Format))
    }

    fn keep(&mut self, scenario: Scenario) -> Result<(), Stop> {
        self.scenario = scenario;
        Ok(())
    }

    /// The draft with these texts added, unless they spoil it.
    fn with(&self, texts: &[(Field, &String)]) -> Result<Scenario, Reason> {
        let mut scenario = self.scenario.clone();
        for (field, text) in texts {
            let own = wording(text, &scenario);
            let has_it = |other: &Scenario| other.prose().any(|said| overlap(&own, &wording(said, other)) >= REPEAT);
            if has_it(&scenario) || self.examples.iter().copied().any(has_it) {
                return Err(Reason::Repeat);
            }
            scenario = field.set(&scenario, text);
        }
        lint(&scenario).map(|()| scenario)
    }

    async fn sample(&self, field: Field, sample: usize) -> Result<Option<String>, Stop> {
        let number = |key: String| u64::from_le_bytes(blake3::hash(key.as_bytes()).as_bytes().as_chunks().0[0]);
        // Twins' cues open alike, so that only their content tells them apart.
        let place = match field {
            Field::Tell { scene, turn, .. } => Field::Cue { scene, turn },
            _ => field,
        };
        let variant = number(format!("{}/{place:?}", self.key)) as u8;
        let prompt = field.prompt(&self.scenario, &self.examples, variant.into()).map_err(Stop::Failed)?;
        let sampling = Sampling {
            temperature: 0.8,
            top_p: 0.9,
            stop: vec!["\n".into()],
            seed: number(format!("{}/{field:?}/{sample}", self.key)),
            ..Sampling::greedy(56)
        };
        let reply = self.llm.generate(prompt.clone(), sampling).await.map_err(Stop::Failed)?;
        Ok(field.read(&prompt, &reply))
    }
}

fn lint(scenario: &Scenario) -> Result<(), Reason> {
    findings(&scenario.into()).first().map_or(Ok(()), |finding| Err(Reason::Lint(finding.rule)))
}

/// The words of a text of `scenario`, but for names.
fn wording(text: &str, scenario: &Scenario) -> BTreeSet<String> {
    let names = scenario.premise.names();
    words(text).filter(|word| !names.contains(word)).map(str::to_lowercase).collect()
}
