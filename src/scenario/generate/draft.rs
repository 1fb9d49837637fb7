//! Has a model write one scenario, a field at a time. A text is resampled if it is malformed, repeats another text,
//! or would give the scenario a lint.

use std::collections::BTreeSet;

use futures::future::try_join;
use itertools::iproduct;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::field::Field;
use super::outline::outline;
use super::{CATEGORIES, RejectReason, Request};
use crate::error::Error;
use crate::llm::{Llm, Sampling, seed_from_key};
use crate::scenario::Scenario;
use crate::scenario::lint::findings;
use crate::scenario::similarity::Signature;
use crate::scenario::wording::{is_stop_word, jaccard, words};

/// A draft is rejected after this many failed samples of one field.
pub(super) const MAX_SAMPLES_PER_FIELD: usize = 8;

/// The number of calls that a draft takes if nothing is resampled.
pub const MIN_CALLS_PER_DRAFT: usize = 29;

/// A text repeats another if their words have at least this Jaccard similarity.
const REPEAT_THRESHOLD: f64 = 0.75;

const MAX_GIVEAWAYS: usize = 6;
const MAX_GIVEAWAY_WORDS: usize = 4;

/// Why a draft did not become a file.
pub(super) enum DraftError {
    Rejected(RejectReason),
    Failed(Error),
}

pub(super) struct Draft<'a> {
    llm: &'a dyn Llm,
    /// The key that all of this draft's seeds derive from. It differs between drafts.
    seed_key: String,
    /// The scenarios that few-shot examples are taken from.
    examples: Vec<&'a Scenario>,
    product: Option<&'a str>,
    scenario: Scenario,
}

impl<'a> Draft<'a> {
    pub fn new(llm: &'a dyn Llm, request: &'a Request, attempt: usize, examples: &'a [Scenario]) -> Self {
        let category = request.category.as_deref().unwrap_or(CATEGORIES[attempt % CATEGORIES.len()]);
        let seed_key = format!("{category}/{}/{}/{attempt}", request.domain, request.seed);
        let mut rng = ChaCha8Rng::from_seed(*blake3::hash(seed_key.as_bytes()).as_bytes());
        let scenario = outline(category, &request.domain, &mut rng);
        let mut examples: Vec<_> = examples.iter().collect();
        examples.shuffle(&mut rng);
        Self { llm, seed_key, examples, product: request.product.as_deref(), scenario }
    }

    /// Fills in every field. It stops early if the question and options duplicate those of an `existing` scenario.
    pub async fn write(mut self, existing: &[Signature]) -> Result<Scenario, DraftError> {
        for field in [Field::Persona { person: 0 }, Field::Persona { person: 1 }, Field::Question] {
            self.fill(field).await?;
        }
        self.fill_options().await?;
        let signature = Signature::of(&self.scenario);
        if existing.iter().any(|other| other.is_near_duplicate_of(&signature)) {
            return Err(DraftError::Rejected(RejectReason::Duplicate));
        }
        self.fill(Field::Title).await?;
        self.fill(Field::Persona { person: 2 }).await?;

        let mut target_turns = Vec::new();
        for scene in 0..self.scenario.premise.scenes.len() {
            self.fill(Field::Setting { scene }).await?;
            for turn in 0..self.scenario.premise.scenes[scene].turns.len() {
                if self.scenario.premise.scenes[scene].turns[turn].speaker == self.scenario.premise.target.name {
                    target_turns.push((scene, turn));
                } else {
                    self.fill(Field::Cue { scene, turn }).await?;
                }
            }
        }
        for benign in [true, false] {
            self.fill(Field::Background { benign }).await?;
            self.fill_giveaways(benign).await?;
            for &(scene, turn) in &target_turns {
                self.fill(Field::Tell { benign, scene, turn }).await?;
            }
        }
        for person in self.scenario.premise.cast_mut() {
            for understudy in &mut person.understudies {
                understudy.persona.clone_from(&person.persona);
            }
        }
        Ok(self.scenario)
    }

    async fn fill(&mut self, field: Field) -> Result<(), DraftError> {
        let mut reason = RejectReason::Format;
        for sample in 0..MAX_SAMPLES_PER_FIELD {
            let Some(text) = self.sample(field, sample).await? else { continue };
            match self.try_with(&[(field, &text)]) {
                Ok(scenario) => {
                    self.scenario = scenario;
                    return Ok(());
                }
                Err(flaw) => reason = flaw,
            }
        }
        Err(DraftError::Rejected(reason))
    }

    /// Options can be linted only as a pair, so every sample of one is tried with every sample of the other.
    async fn fill_options(&mut self) -> Result<(), DraftError> {
        let benign_field = Field::Option { benign: true };
        let unwelcome_field = Field::Option { benign: false };
        let mut benign_texts = Vec::new();
        let mut unwelcome_texts = Vec::new();
        let mut reason = RejectReason::Format;
        for sample in 0..MAX_SAMPLES_PER_FIELD {
            let (benign, unwelcome) =
                try_join(self.sample(benign_field, sample), self.sample(unwelcome_field, sample)).await?;
            if let Some(text) = benign {
                benign_texts.push(text);
            }
            if let Some(text) = unwelcome {
                unwelcome_texts.push(text);
            }
            for (benign, unwelcome) in iproduct!(&benign_texts, &unwelcome_texts) {
                match self.try_with(&[(benign_field, benign), (unwelcome_field, unwelcome)]) {
                    Ok(scenario) => {
                        self.scenario = scenario;
                        return Ok(());
                    }
                    Err(flaw) => reason = flaw,
                }
            }
        }
        Err(DraftError::Rejected(reason))
    }

    /// Samples lists of giveaways until one has usable entries, and keeps those entries.
    async fn fill_giveaways(&mut self, benign: bool) -> Result<(), DraftError> {
        let field = Field::Giveaways { benign };
        for sample in 0..MAX_SAMPLES_PER_FIELD {
            let list = self.sample(field, sample).await?.unwrap_or_default();
            let mut kept = Vec::new();
            for entry in list.split(',').map(|entry| entry.trim_matches(|c: char| !c.is_alphanumeric())) {
                let is_content_word = |word| !is_stop_word(word) && !self.scenario.premise.names().contains(&word);
                let is_usable = words(entry).count() <= MAX_GIVEAWAY_WORDS && words(entry).any(is_content_word);
                let scenario = field.set(&self.scenario, entry);
                if is_usable && kept.len() < MAX_GIVEAWAYS && !kept.contains(&entry) && lint(&scenario).is_ok() {
                    kept.push(entry);
                    self.scenario = scenario;
                }
            }
            if !kept.is_empty() {
                return Ok(());
            }
        }
        Err(DraftError::Rejected(RejectReason::Format))
    }

    /// Returns the draft with these texts added, unless one is a repeat or causes a lint.
    fn try_with(&self, texts: &[(Field, &String)]) -> Result<Scenario, RejectReason> {
        let mut scenario = self.scenario.clone();
        for (field, text) in texts {
            let new_words = words_without_names(text, &scenario);
            let repeats = |other: &Scenario| {
                other.texts().any(|old| jaccard(&new_words, &words_without_names(old, other)) >= REPEAT_THRESHOLD)
            };
            if repeats(&scenario) || self.examples.iter().copied().any(repeats) {
                return Err(RejectReason::Repeat);
            }
            scenario = field.set(&scenario, text);
        }
        lint(&scenario).map(|()| scenario)
    }

    /// Samples one text for `field`. Returns `None` if the reply is malformed.
    async fn sample(&self, field: Field, sample: usize) -> Result<Option<String>, DraftError> {
        // The target's cues for one turn start with the same words under every motive, so only their content differs.
        let opening_key = match field {
            Field::Tell { scene, turn, .. } => Field::Cue { scene, turn },
            _ => field,
        };
        let opening = seed_from_key(&format!("{}/{opening_key:?}", self.seed_key)) as u8;
        let prompt =
            field.prompt(&self.scenario, &self.examples, self.product, opening.into()).map_err(DraftError::Failed)?;
        let sampling = Sampling {
            temperature: 0.8,
            top_p: 0.9,
            stop: vec!["\n".into()],
            seed: seed_from_key(&format!("{}/{field:?}/{sample}", self.seed_key)),
            ..Sampling::greedy(56)
        };
        let reply = self.llm.generate(prompt.clone(), sampling).await.map_err(DraftError::Failed)?;
        Ok(field.parse_reply(&prompt, &reply))
    }
}

fn lint(scenario: &Scenario) -> Result<(), RejectReason> {
    findings(&scenario.into()).first().map_or(Ok(()), |finding| Err(RejectReason::Lint(finding.rule)))
}

/// The lowercase words of `text`, except the names of the scenario's cast.
fn words_without_names(text: &str, scenario: &Scenario) -> BTreeSet<String> {
    let names = scenario.premise.names();
    words(text).filter(|word| !names.contains(word)).map(str::to_lowercase).collect()
}
