//! Chooses a record's articles by their relevance to its question, with BM25 or with embeddings. News from after a
//! record's last price never affects which earlier articles it gets.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use rust_stemmers::{Algorithm, Stemmer};
use unicode_segmentation::UnicodeSegmentation;

use super::news::Feed;
use super::prices::Series;
use crate::error::Result;

/// BM25's term-frequency saturation, at its usual value.
const K1: f64 = 1.2;
/// BM25's length normalisation, at its usual value.
const B: f64 = 0.75;

pub enum Ranker {
    Bm25(Bm25),
    /// The embeddings are unit vectors, so their dot product is their cosine similarity.
    Embeddings {
        questions: Vec<Vec<f32>>,
        articles: Vec<Vec<f32>>,
    },
}

pub struct Bm25 {
    /// The stemmed words of each market's question.
    questions: Vec<BTreeSet<String>>,
    /// For each word, the articles that have it, in the order of the feed.
    postings: HashMap<String, Vec<Posting>>,
    /// Entry i is the total number of words in the first i articles.
    cumulative_lengths: Vec<usize>,
}

struct Posting {
    article: usize,
    term_frequency: f64,
}

fn question_texts(markets: &[Series]) -> Vec<String> {
    markets
        .iter()
        .map(|market| format!("{} {}", market.question, market.description.as_deref().unwrap_or("")))
        .collect()
}

fn article_texts(feed: &Feed) -> Vec<String> {
    feed.entries.iter().map(|entry| entry.article.text()).collect()
}

impl Ranker {
    /// Ranks by BM25 over stemmed words.
    pub fn by_bm25(markets: &[Series], feed: &Feed) -> Self {
        let stemmer = Stemmer::create(Algorithm::English);
        let words = |text: &String| -> Vec<String> {
            text.to_lowercase().replace('’', "'").unicode_words().map(|word| stemmer.stem(word).into()).collect()
        };
        let mut postings = HashMap::<_, Vec<Posting>>::new();
        let mut cumulative_lengths = vec![0];
        for (article, words) in article_texts(feed).iter().map(words).enumerate() {
            cumulative_lengths.push(cumulative_lengths[article] + words.len());
            for word in words {
                let list = postings.entry(word).or_default();
                match list.last_mut() {
                    Some(last) if last.article == article => last.term_frequency += 1.0,
                    _ => list.push(Posting { article, term_frequency: 1.0 }),
                }
            }
        }
        let questions = question_texts(markets).iter().map(|text| words(text).into_iter().collect()).collect();
        Self::Bm25(Bm25 { questions, postings, cumulative_lengths })
    }

    pub fn by_embeddings(
        markets: &[Series],
        feed: &Feed,
        mut embed: impl FnMut(&[String]) -> Result<Vec<Vec<f32>>>,
    ) -> Result<Self> {
        Ok(Self::Embeddings { questions: embed(&question_texts(markets))?, articles: embed(&article_texts(feed))? })
    }

    /// Returns the indices of up to `max_articles` articles, best first. Those `earlier` than the last price get half
    /// of the places, and `later` ones get the rest. If they competed, later news would decide what a forecast sees.
    pub fn choose(&self, market: usize, earlier: Range<usize>, later: Range<usize>, max_articles: usize) -> Vec<usize> {
        let corpus_size = earlier.end;
        // Among equally relevant articles, the newer goes first.
        let best_first = |(relevance_a, a): &(f64, usize), (relevance_b, b): &(f64, usize)| {
            relevance_b.total_cmp(relevance_a).then(b.cmp(a))
        };
        let top = |articles: Range<usize>, count: usize| {
            let mut scored: Vec<_> =
                articles.map(|article| (self.relevance(market, article, corpus_size), article)).collect();
            scored.sort_by(best_first);
            scored.truncate(count);
            scored
        };
        let mut chosen = top(earlier, max_articles / 2);
        chosen.extend(top(later, max_articles - chosen.len()));
        chosen.sort_by(best_first);
        chosen.into_iter().map(|(_, article)| article).collect()
    }

    /// Scores an article for a market's question. BM25's statistics come from the first `corpus_size` articles alone.
    pub(super) fn relevance(&self, market: usize, article: usize, corpus_size: usize) -> f64 {
        match self {
            Self::Bm25(index) => index.score(market, article, corpus_size),
            Self::Embeddings { questions, articles } => {
                questions[market].iter().zip(&articles[article]).map(|(a, b)| f64::from(a * b)).sum()
            }
        }
    }
}

impl Bm25 {
    fn score(&self, market: usize, article: usize, corpus_size: usize) -> f64 {
        let length = (self.cumulative_lengths[article + 1] - self.cumulative_lengths[article]) as f64;
        let corpus_length = self.cumulative_lengths[corpus_size];
        let relative_length = if corpus_length == 0 { 1.0 } else { length * corpus_size as f64 / corpus_length as f64 };
        let term = |word: &String| {
            let list = self.postings.get(word)?;
            let frequency = list[list.binary_search_by_key(&article, |posting| posting.article).ok()?].term_frequency;
            let document_frequency = list.partition_point(|posting| posting.article < corpus_size) as f64;
            let idf = ((corpus_size as f64 - document_frequency + 0.5) / (document_frequency + 0.5)).ln_1p();
            Some(idf * frequency * (K1 + 1.0) / (frequency + K1 * (1.0 - B + B * relative_length)))
        };
        self.questions[market].iter().filter_map(term).fold(0.0, |sum, term| sum + term)
    }
}
