//! The posterior attributor: with hindsight, how far each article explains a record's move.
//!
//! A frozen model says whether the article makes the outcome more likely, less likely or neither, and the
//! realised move picks which of those counts. As the prompt holds no price, one call serves every day that
//! the article is news on.

use serde::Serialize;

use super::context::JobContext;
use super::input::{ForecastInput, Horizon};
use super::metrics::sign;
use super::prompts::{self, EFFECTS};
use super::record::{Attribution, Record};
use super::time::Timestamp;
use crate::error::{Error, Result};
use crate::llm::{Llm, Scores};

/// The share of its score that an article keeps if it was known at the last price. The market has had its say
/// on it, which a model that sees no prices cannot know: else any old news that points the right way would
/// explain a move as well as the day's own.
const OLD_NEWS: f64 = 0.2;

/// What a margin's odds are multiplied by. Likelihoods are timid: SmolLM2-360M gives a true cause a margin of about
/// 0.3, and at that score "no news" would take most of the weight of a move that is known to be large.
const NEWS_ODDS: f64 = 8.0;

/// A smaller move is put down to no news, with no call.
#[derive(Clone, Copy)]
pub struct MoveThreshold {
    pub change: f64,
    /// A record with no z-score passes.
    pub z_score: Option<f64>,
}

#[derive(Debug, Default, Serialize)]
pub struct Counts {
    pub records: usize,
    /// Records with a large enough move, and news.
    pub scored: usize,
    /// Those with a score above 0.
    pub attributed: usize,
    pub articles: usize,
    /// Why each article with a null score has it.
    #[serde(skip)]
    pub failures: Vec<String>,
}

impl MoveThreshold {
    /// The direction of a large enough move.
    fn rose(self, record: &Record) -> Option<bool> {
        // 0.57 - 0.55 is a hair under 0.02.
        let change = record.change().filter(|change| sign(*change) != 0 && change.abs() + 1e-9 >= self.change)?;
        self.z_score.zip(record.z_score).is_none_or(|(least, own)| own >= least).then_some(change > 0.0)
    }
}

/// Replaces every record's attributions.
pub fn attribute(
    records: &mut [Record],
    llm: &dyn Llm,
    threshold: MoveThreshold,
    context: &JobContext,
) -> Result<Counts> {
    let moved = |(at, record): (usize, &Record)| {
        let (rose, input) = (threshold.rose(record)?, ForecastInput::of(record, Horizon::Nowcast));
        (!input.news.is_empty()).then_some((at, rose, input))
    };
    let moves: Vec<_> = records.iter().enumerate().filter_map(moved).collect();
    let pairs: Vec<_> = moves.iter().flat_map(|own| own.2.news.iter().map(move |seen| (own, seen))).collect();
    let calls = pairs.iter().map(async |((at, rose, input), seen)| {
        let scores = llm.score(prompts::effect(input, &seen.text)?, EFFECTS.map(String::from).into()).await?;
        // A price from the evening knows most of what a bare date stands for.
        let is_mostly_known = |own: Timestamp| (own.start + own.known_at()) / 2.0 <= input.last().t;
        let share = if records[*at].news[seen.index].published().is_some_and(is_mostly_known) { OLD_NEWS } else { 1.0 };
        Ok((100.0 * share * score(&scores, *rose)?).round() / 100.0)
    });
    let scores = context.all("attributing", calls)?;

    let mut counts = Counts { records: records.len(), scored: moves.len(), articles: pairs.len(), ..Counts::default() };
    records.iter_mut().for_each(|record| record.attributions.clear());
    for (((at, ..), seen), score) in pairs.into_iter().zip(scores) {
        let record = &mut records[*at];
        counts
            .failures
            .extend(score.as_ref().err().map(|why| format!("{}: article {}: {why}", record.location, seen.index)));
        record.attributions.push(Attribution { news_idx: seen.index, score: score.ok() });
    }
    Ok(Counts { attributed: records.iter().filter(|record| record.is_attributed()).count(), ..counts })
}

/// From how much likelier the realised direction is than the opposite one. The wrong direction scores 0.
fn score(scores: &Scores, rose: bool) -> Result<f64> {
    let (with, against) = if rose { (0, 1) } else { (1, 0) };
    if scores.logprobs.is_empty() {
        let written = scores.written.ok_or_else(|| Error::call("the model wrote none of the choices"))?;
        return Ok(f64::from(written == with));
    }
    let peak = scores.logprobs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let masses: Vec<_> = scores.logprobs.iter().map(|logprob| (logprob - peak).exp()).collect();
    let margin = (masses[with] - masses[against]).max(0.0) / masses.iter().sum::<f64>();
    Ok(NEWS_ODDS * margin / (NEWS_ODDS * margin + 1.0 - margin))
}
