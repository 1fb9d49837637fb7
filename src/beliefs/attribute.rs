//! The posterior attributor, which scores with hindsight how far each article explains a record's move.
//!
//! A frozen model says whether the article makes the outcome more likely, less likely or neither, and the
//! realised move picks which of those answers counts. The prompt holds no price, so one cached call serves every
//! record that has the same question and article.

use serde::Serialize;

use super::context::JobContext;
use super::input::{ForecastInput, Horizon, VisibleArticle};
use super::metrics::Direction;
use super::prompts::{self, EFFECTS};
use super::record::{Attribution, Record};
use super::time::Timestamp;
use crate::error::{Error, Result};
use crate::llm::{Llm, Scores};

/// The share of its score that an article keeps if it was known at the last price. That price already reflects it,
/// which a model that sees no prices cannot know. Without the discount, any old news that points the right way
/// would explain a move as well as new news does.
const OLD_NEWS_DISCOUNT: f64 = 0.2;

/// The factor on a margin's odds. The likelihoods are underconfident: SmolLM2-360M gives a true cause a margin of
/// about 0.3, and at that score "no news" would take most of the weight of a move that is known to be large.
const ODDS_MULTIPLIER: f64 = 8.0;

/// How large a move must be for its articles to be scored. A smaller one is attributed to "no news", with no call.
#[derive(Clone, Copy)]
pub struct MoveThreshold {
    pub min_move: f64,
    /// A record with no z-score passes this test.
    pub min_z_score: Option<f64>,
}

#[derive(Debug, Default, Serialize)]
pub struct Counts {
    pub records: usize,
    /// The records that have news and a large enough move.
    pub scored: usize,
    /// The records in which some article scored above 0.
    pub attributed: usize,
    /// The articles of the scored records.
    pub articles: usize,
    /// An error message for each article that could not be scored.
    #[serde(skip)]
    pub failures: Vec<String>,
}

/// A record whose articles are to be scored.
struct LargeMove {
    record_index: usize,
    direction: Direction,
    input: ForecastInput,
}

impl MoveThreshold {
    /// Returns the direction of the record's move, or `None` if the move is unknown or too small.
    fn direction_if_large(self, record: &Record) -> Option<Direction> {
        let change = record.change()?;
        // The tolerance is for rounding: 0.57 - 0.55 is slightly less than 0.02.
        let is_large = change.abs() + 1e-9 >= self.min_move;
        let is_unusual = self.min_z_score.zip(record.z_score).is_none_or(|(min, z_score)| z_score >= min);
        if is_large && is_unusual { Direction::of(change) } else { None }
    }
}

/// Replaces every record's attributions.
pub fn attribute(
    records: &mut [Record],
    llm: &dyn Llm,
    threshold: MoveThreshold,
    context: &JobContext,
) -> Result<Counts> {
    let moves = records.iter().enumerate().filter_map(|(record_index, record)| {
        let direction = threshold.direction_if_large(record)?;
        Some(LargeMove { record_index, direction, input: ForecastInput::of(record, Horizon::Nowcast) })
    });
    let moves: Vec<_> = moves.filter(|large| !large.input.news.is_empty()).collect();
    let pairs: Vec<_> =
        moves.iter().flat_map(|large| large.input.news.iter().map(move |article| (large, article))).collect();
    let calls = pairs.iter().map(|(large, article)| score_article(llm, &records[large.record_index], large, article));
    let scores = context.run_calls("attributing", calls)?;

    let mut counts = Counts { records: records.len(), scored: moves.len(), articles: pairs.len(), ..Counts::default() };
    for record in records.iter_mut() {
        record.attributions.clear();
    }
    for ((large, article), score) in pairs.into_iter().zip(scores) {
        let record = &mut records[large.record_index];
        if let Err(error) = &score {
            counts.failures.push(format!("{}: article {}: {error}", record.location, article.index));
        }
        record.attributions.push(Attribution { news_idx: article.index, score: score.ok() });
    }
    counts.attributed = records.iter().filter(|record| record.is_attributed()).count();
    Ok(counts)
}

/// Returns a score from 0 to 1, rounded to two decimals.
async fn score_article(llm: &dyn Llm, record: &Record, large: &LargeMove, article: &VisibleArticle) -> Result<f64> {
    let scores = llm.score(prompts::effect(&large.input, &article.text)?, EFFECTS.map(String::from).into()).await?;
    // An article with a bare date counts as old from noon on, because an evening price reflects most of that day.
    let is_old = |published: Timestamp| (published.start + published.known_at()) / 2.0 <= record.last().t;
    let discount = if record.news[article.index].published().is_some_and(is_old) { OLD_NEWS_DISCOUNT } else { 1.0 };
    Ok((100.0 * discount * margin_score(&scores, large.direction)?).round() / 100.0)
}

/// Scores how much likelier the model finds the realised direction than the opposite one. The wrong direction scores 0.
fn margin_score(scores: &Scores, direction: Direction) -> Result<f64> {
    let (realised, opposite) = match direction {
        Direction::Up => (prompts::GOOD, prompts::BAD),
        Direction::Down => (prompts::BAD, prompts::GOOD),
    };
    if scores.logprobs.is_empty() {
        let written = scores.written.ok_or_else(|| Error::call("the model wrote none of the choices"))?;
        return Ok(f64::from(written == realised));
    }
    let max_logprob = scores.logprobs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let masses: Vec<_> = scores.logprobs.iter().map(|logprob| (logprob - max_logprob).exp()).collect();
    let margin = (masses[realised] - masses[opposite]).max(0.0) / masses.iter().sum::<f64>();
    Ok(ODDS_MULTIPLIER * margin / (ODDS_MULTIPLIER * margin + 1.0 - margin))
}
