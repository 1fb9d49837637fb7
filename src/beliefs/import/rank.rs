//! Chooses a record's articles by their relevance to its question. No news after a record's last price
//! has a say in which earlier articles it gets.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use rust_stemmers::{Algorithm, Stemmer};
use unicode_segmentation::UnicodeSegmentation;

use super::news::Feed;
use super::prices::Series;
use crate::error::Result;

/// BM25's usual constants: how fast repeats of a word stop counting, and how much length does.
const K1: f64 = 1.2;
const B: f64 = 0.75;

pub enum Ranker {
    Words(Bm25),
    /// Unit vectors.
    Meaning {
        questions: Vec<Vec<f32>>,
        articles: Vec<Vec<f32>>,
    },
}

pub struct Bm25 {
    questions: Vec<BTreeSet<String>>,
    /// For each word, the articles that have it, in order, and how often.
    postings: HashMap<String, Vec<(usize, f64)>>,
    /// The words in all the articles before each one, and in all of them.
    words_before: Vec<usize>,
}

fn texts(markets: &[Series], feed: &Feed) -> [Vec<String>; 2] {
    let question = |market: &Series| format!("{} {}", market.question, market.description.as_deref().unwrap_or(""));
    [markets.iter().map(question).collect(), feed.entries.iter().map(|entry| entry.article.text()).collect()]
}

impl Ranker {
    pub fn by_words(markets: &[Series], feed: &Feed) -> Self {
        let ([questions, articles], stemmer) = (texts(markets, feed), Stemmer::create(Algorithm::English));
        let words = |text: &String| -> Vec<String> {
            text.to_lowercase().replace('’', "'").unicode_words().map(|word| stemmer.stem(word).into()).collect()
        };
        let (mut postings, mut words_before) = (HashMap::<_, Vec<_>>::new(), vec![0]);
        for (at, words) in articles.iter().map(words).enumerate() {
            words_before.push(words_before[at] + words.len());
            for word in words {
                let list = postings.entry(word).or_default();
                let count = list.pop_if(|(last, _)| *last == at).map_or(0.0, |(_, count)| count);
                list.push((at, count + 1.0));
            }
        }
        let questions = questions.iter().map(|text| words(text).into_iter().collect()).collect();
        Self::Words(Bm25 { questions, postings, words_before })
    }

    pub fn by_embeddings(
        markets: &[Series],
        feed: &Feed,
        mut embed: impl FnMut(&[String]) -> Result<Vec<Vec<f32>>>,
    ) -> Result<Self> {
        let [questions, articles] = texts(markets, feed);
        Ok(Self::Meaning { questions: embed(&questions)?, articles: embed(&articles)? })
    }

    /// Up to `most` articles, best first. Those `earlier` than the last price get half of the places, and
    /// `later` ones the rest: in an open contest, later news would decide what a forecast sees.
    pub fn choose(&self, market: usize, earlier: Range<usize>, later: Range<usize>, most: usize) -> Vec<usize> {
        let known = earlier.end;
        // Among equals, the newer goes first.
        let better = |a: &(f64, usize), b: &(f64, usize)| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1));
        let best = |articles: Range<usize>, places: usize| {
            let mut scored: Vec<_> = articles.map(|at| (self.relevance(market, at, known), at)).collect();
            scored.sort_by(better);
            scored.truncate(places);
            scored
        };
        let mut chosen = best(earlier, most / 2);
        chosen.extend(best(later, most - chosen.len()));
        chosen.sort_by(better);
        chosen.into_iter().map(|(_, at)| at).collect()
    }

    /// Words are weighted by the first `known` articles alone.
    pub(super) fn relevance(&self, market: usize, article: usize, known: usize) -> f64 {
        let Bm25 { questions, postings, words_before } = match self {
            Self::Words(index) => index,
            Self::Meaning { questions, articles } => {
                return questions[market].iter().zip(&articles[article]).map(|(a, b)| f64::from(a * b)).sum();
            }
        };
        let length = (words_before[article + 1] - words_before[article]) as f64;
        let relative = if words_before[known] == 0 { 1.0 } else { length * known as f64 / words_before[known] as f64 };
        let term = |word: &String| {
            let list = postings.get(word)?;
            let count = list[list.binary_search_by_key(&article, |(at, _)| *at).ok()?].1;
            let holders = list.partition_point(|(at, _)| *at < known) as f64;
            let rarity = ((known as f64 - holders + 0.5) / (holders + 0.5)).ln_1p();
            Some(rarity * count * (K1 + 1.0) / (count + K1 * (1.0 - B + B * relative)))
        };
        questions[market].iter().filter_map(term).fold(0.0, |sum, term| sum + term)
    }
}
