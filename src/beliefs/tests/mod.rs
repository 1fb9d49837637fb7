//! What the belief model's tests share: invented markets that move on planted news, and a scripted LLM that reads
//! that news.

mod end_to_end;
mod intervals;
mod prompted;
mod worked_examples;

use std::path::{Path, PathBuf};

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use super::record::{Article, Point, Record};
use super::time::{DAY, Timestamp};
use super::train::{Settings, train};
use super::*;
use crate::error::Result;
use crate::llm::{Embedding, Finish, Generation, Llm, Prompt, Reply, Sampling, Scores};

const START: f64 = 20_000.0 * DAY;
/// The first target that is kept for testing.
pub const UNTIL: f64 = START + 150.0 * DAY;

pub const CONTEXT: JobContext = JobContext { note: &drop, start_progress: &|_, _| Box::new(()), max_in_flight: 8 };

/// An LLM that knows the words "triumph" and "scandal". A hidden state has a flag for each, and a hash of the prompt.
pub struct ScriptedLlm;

fn tones(prompt: &Prompt) -> [f32; 2] {
    ["triumph", "scandal"].map(|word| f32::from(prompt.messages.last().unwrap().content.contains(word)))
}

fn fingerprint(prompt: &Prompt) -> [u8; 32] {
    blake3::hash(&serde_json::to_vec(prompt).unwrap()).into()
}

impl Llm for ScriptedLlm {
    fn generate(&self, prompt: Prompt, _: Sampling) -> Reply<'_, Generation> {
        let text = format!(" 0.{:03}.", fingerprint(&prompt)[0]);
        Box::pin(async { Ok(Generation { text, prompt_tokens: 1, completion_tokens: 1, finish: Finish::Stop }) })
    }

    fn score(&self, prompt: Prompt, _: Vec<String>) -> Reply<'_, Scores> {
        let [up, down] = tones(&prompt).map(f64::from);
        Box::pin(
            async move { Ok(Scores { logprobs: vec![4.0 * up, 4.0 * down, 1.0], prompt_tokens: 1, written: None }) },
        )
    }

    fn embed(&self, prompt: Prompt) -> Reply<'_, Embedding> {
        let rest = fingerprint(&prompt).into_iter().take(6).map(|byte| f32::from(byte) / 255.0);
        let embedding = tones(&prompt).into_iter().chain(rest).collect();
        Box::pin(async { Ok(Embedding { embedding, prompt_tokens: 1 }) })
    }
}

fn article(title: &str, time: f64) -> Article {
    let published_at = json!(Timestamp { start: time, has_time: true }.to_string());
    Article { title: title.into(), published_at, ..Article::default() }
}

/// The attributed records of four markets. Each has three days of routine news, and any triumph or scandal of those
/// days. Such an article moved the price by `effect` on the day that it appeared.
pub fn markets(effect: f64) -> Vec<Record> {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    let mut records = Vec::new();
    for market in 0..4 {
        let mut prices = vec![Point { t: START, p: 0.5 }];
        let mut news = Vec::new();
        for day in 0..220 {
            let last = prices[day];
            let mut today = vec![article(&format!("a meeting, number {}", rng.random::<u16>()), last.t + 0.3 * DAY)];
            let mut change = rng.random_range(-0.01..0.01);
            if rng.random_bool(0.3) {
                let rises = last.p < 0.15 || last.p < 0.85 && rng.random();
                let title = format!("a {}, number {}", if rises { "triumph" } else { "scandal" }, rng.random::<u16>());
                today.push(article(&title, last.t + 0.5 * DAY));
                change += if rises { effect } else { -effect };
            }
            news.push(today);
            prices.push(Point { t: last.t + DAY, p: last.p + change });
            records.push(Record {
                market_id: format!("m{market}"),
                question: format!("Will side {market} win?"),
                history: prices[day.saturating_sub(5)..=day].into(),
                target: Some(prices[day + 1]),
                news: news[day.saturating_sub(2)..].concat(),
                ..Record::default()
            });
        }
    }
    attribute(&mut records, &ScriptedLlm, MoveThreshold { min_move: 0.005, min_z_score: None }, &CONTEXT).unwrap();
    records
}

pub fn settings(epochs: usize) -> Settings {
    Settings {
        backbone: BackboneId { name: "reader".into(), hashes: Vec::new() },
        tune: Tune::Heads,
        rank: 1,
        until: Some(UNTIL),
        max_epochs: Some(epochs),
        patience: None,
        batch_size: None,
        learning_rate: None,
        seed: 0,
    }
}

pub fn trained(records: &[Record], settings: &Settings, folder: &Path) -> Result<ModelCard> {
    train(records, Backbone::frozen(Box::new(ScriptedLlm)), settings, folder, &CONTEXT)
}

const EVALUATION: evaluate::Settings = evaluate::Settings { from: None, level: 0.9, prompted: None, external: &[] };

/// A model of format version 1, trained on `markets(0.06)`.
fn stored_model() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/beliefs-v1")
}

fn load(folder: &Path) -> (Model<'static>, ModelCard) {
    let card = ModelCard::read(folder).unwrap();
    (Model::load(folder, &card, Backbone::frozen(Box::new(ScriptedLlm))).unwrap(), card)
}
