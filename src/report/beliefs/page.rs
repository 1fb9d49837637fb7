//! An evaluation as one page: the verdict, each market's prices and news, and the measures.

use std::collections::BTreeMap;

use super::{heading, method, scope, verdict};
use crate::beliefs::evaluate::{Evaluation, Subset};
use crate::beliefs::record::Record;
use crate::beliefs::time::date_of;
use crate::beliefs::{Forecast, Horizon, MetricEstimate, WeightedArticle};
use crate::error::Result;
use crate::report::charts::{Step, Timeline, timelines};
use crate::report::document::{Block, Section, Tone};
use crate::report::html;
use crate::report::tables::{Cell, Table};
use crate::report::words::Unit;

const MAX_MARKETS: usize = 12;
const MAX_MARKED_MOVES: usize = 5;

type Nowcast<'a> = (&'a Record, Forecast);

pub fn page(evaluation: &Evaluation) -> Result<String> {
    let sections = [standing(evaluation), markets(&evaluation.nowcasts), measures(evaluation), intervals(evaluation)];
    html::plain("How beliefs moved after news", &scope(evaluation), &sections)
}

fn standing(evaluation: &Evaluation) -> Section {
    let [(nowcast, first), (forecast, second)] = Horizon::ALL.map(|horizon| verdict(evaluation, horizon));
    let headline = match (nowcast, forecast) {
        (_, true) => "The model forecasts better than “no change”.",
        (true, false) => "The model reads the day's news better than “no change”, but is not shown to forecast.",
        (false, false) => "The model is not shown to beat “no change”.",
    };
    let tone = if nowcast || forecast { Tone::Good } else { Tone::Bad };
    let standing = Block::Standing { tone, headline, reasons: vec![first, second] };
    let terms = "A nowcast sees the news up to the price that it predicts. A forecast sees only the news up to the \
                 last known price. MASE is a method's error as a share of that of “no change”: below 1 is better.";
    let warnings = evaluation.warnings.iter().cloned().map(Block::Warning);
    Section::new(
        "verdict",
        "Does it beat “no change”?",
        [standing, Block::Note(terms.into())].into_iter().chain(warnings),
    )
}

fn markets(nowcasts: &[Nowcast]) -> Section {
    let mut by_market = BTreeMap::<_, Vec<_>>::new();
    nowcasts.iter().for_each(|own| by_market.entry(&own.0.market_id).or_default().push(own));
    let size = |(record, _): &Nowcast| record.change().unwrap_or(0.0).abs();
    let movement = |days: &[&Nowcast]| days.iter().map(|day| size(day)).sum::<f64>();
    let mut markets: Vec<_> = by_market.into_values().collect();
    markets.sort_by(|a, b| movement(b).total_cmp(&movement(a)));
    let cut = format!("These are the {MOST_MARKETS} markets that moved most, of {}.", markets.len());
    let cut = Block::Text(if markets.len() > MAX_MARKETS { cut } else { String::new() });

    let (mut panels, mut rows) = (Vec::new(), Vec::new());
    for days in markets.iter().take(MAX_MARKETS) {
        let mut marked: Vec<_> = days.iter().filter(|day| behind(day).is_some()).collect();
        marked.sort_by(|a, b| size(b).total_cmp(&size(a)));
        marked.truncate(MAX_MARKED_MOVES);
        let step = |day: &&Nowcast| {
            let (record, own) = day;
            let realised = record.change().unwrap_or(0.0);
            let news = behind(day).filter(|_| marked.iter().any(|other| other.1.t == own.t)).map(|article| {
                let numbers = [
                    (Some(realised), 3),
                    (Some(own.change), 3),
                    (record.score(article.news_idx), 2),
                    (Some(article.weight), 2),
                ];
                let texts =
                    [(rows.len() + 1).to_string(), record.market_id.clone(), date_of(own.t), article.title.clone()];
                rows.push(texts.map(Cell::text).into_iter().chain(numbers.map(|(n, d)| Cell::number(n, d))).collect());
                rows.len()
            });
            Step { t: own.t, price: own.last + realised, predicted: own.p, interval: own.interval, news }
        };
        panels.push(Timeline { title: days[0].0.question.clone(), steps: days.iter().map(step).collect() });
    }
    let header = ["No.", "Market", "Day", "Article", "Move", "Nowcast", "Score", "Weight"];
    let note = "The score is the posterior's, which has seen the move. The weight is the prior's, which has not. \
                An article that fits a move need not have caused it.";
    let blocks = [
        cut,
        timelines("prices", "Prices and nowcasts", panels),
        Table::new("news", "The news attributed to each market's largest moves", &header, rows).open(),
        Block::Note(note.into()),
    ];
    Section::new("markets", "Prices and news", blocks)
}

/// The article with the highest score. With no scores, that with the highest weight, if it outweighs "no news".
fn behind<'a>((record, own): &'a Nowcast) -> Option<&'a WeightedArticle> {
    let score = |article: &WeightedArticle| record.score(article.news_idx).unwrap_or(0.0);
    let best = own.articles.iter().rev().max_by(|a, b| score(a).total_cmp(&score(b)));
    best.filter(|best| record.is_attributed() || record.attributions.is_empty() && best.weight > own.no_news_weight)
}

fn measures(evaluation: &Evaluation) -> Section {
    let number = |own: MetricEstimate, decimals| Cell::number_within(own.estimate, own.ci, decimals);
    let table = |name, horizon, subset| {
        let rows = evaluation.rows(horizon, subset).map(|row| {
            let own = &row.metrics;
            let direction = Cell::within(Unit::Share, own.direction.estimate, own.direction.ci);
            let counts = [Cell::text(method(row)), Cell::count(own.n), Cell::count(row.missing)];
            counts
                .into_iter()
                .chain([number(own.mae, 4), number(own.mase, 3), number(own.correlation, 2), direction])
                .collect()
        });
        let header = ["Method", "Records", "Missing", "MAE", "MASE", "Correlation", "Direction"];
        Table::new(name, heading(horizon, subset), &header, rows)
    };
    let note = "swm is the model as `forecast` gives it, and swm-unshrunk is the paper's, with no shrinkage. The oracle \
                weighs the articles by the posterior. Direction is over the records that moved, and predicting no move \
                counts as wrong.";
    let blocks = [
        table("nowcast", Horizon::Nowcast, Subset::All).open(),
        table("forecast", Horizon::Forecast, Subset::All).open(),
        table("nowcast-attributed", Horizon::Nowcast, Subset::Attributed).folded(),
        table("forecast-attributed", Horizon::Forecast, Subset::Attributed).folded(),
        Block::Note(note.into()),
    ];
    Section::new("measures", "Beside the baselines", blocks)
}

fn intervals(evaluation: &Evaluation) -> Section {
    let rows = evaluation.coverage.iter().map(|own| {
        let covered = Cell::within(Unit::Share, own.covered.estimate, own.covered.ci);
        vec![
            Cell::text(own.horizon.name()),
            Cell::share(Some(own.level)),
            covered,
            Cell::number(Some(own.mean_width), 3),
        ]
    });
    let table = Table::new(
        "coverage",
        "Prices that fell in their interval",
        &["Horizon", "Level", "Covered", "Mean width"],
        rows,
    );
    let note = "The intervals are adaptive conformal ones: they widen after days with too many misses, and narrow after days with too few.";
    Section::new("intervals", "The intervals", [table.open(), Block::Note(note.into())])
}
