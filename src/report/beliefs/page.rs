//! An evaluation as one HTML page, in the style of a run's report: the summary, each market's prices and news, the
//! metrics, and the coverage of the intervals.

use std::collections::BTreeMap;

use super::{compare_with_no_change, describe_test_set, method_label, table_heading};
use crate::beliefs::evaluate::{Evaluation, MethodResult, RecordNowcast, Subset};
use crate::beliefs::time::date_of;
use crate::beliefs::{Horizon, MetricEstimate, WeightedArticle};
use crate::error::Result;
use crate::report::charts::{Step, Timeline, timelines};
use crate::report::document::{Block, Section, Tone};
use crate::report::html;
use crate::report::tables::{Cell, Table};
use crate::report::words::Unit;

const MAX_MARKETS: usize = 12;

/// The number of each market's largest moves that are marked with their article.
const MAX_MARKED_MOVES: usize = 5;

pub fn page(evaluation: &Evaluation) -> Result<String> {
    let sections = [summary(evaluation), markets(&evaluation.nowcasts), metrics(evaluation), coverage(evaluation)];
    html::page_without_cases("How beliefs moved after news", &describe_test_set(evaluation), &sections)
}

fn summary(evaluation: &Evaluation) -> Section {
    let nowcast = compare_with_no_change(evaluation, Horizon::Nowcast);
    let forecast = compare_with_no_change(evaluation, Horizon::Forecast);
    let headline = if forecast.beats_no_change {
        "The model's forecasts beat “no change”."
    } else if nowcast.beats_no_change {
        "The model's nowcasts beat “no change”, but its forecasts are not shown to."
    } else {
        "The model is not shown to beat “no change”."
    };
    let tone = if nowcast.beats_no_change || forecast.beats_no_change { Tone::Good } else { Tone::Bad };
    let terms = "A nowcast sees the news up to the price that it predicts. A forecast sees only the news up to the \
                 last known price. MASE is a method's mean absolute error divided by that of predicting “no change”, \
                 so below 1 is better.";
    let mut blocks = vec![
        Block::Banner { tone, headline, reasons: vec![nowcast.sentence, forecast.sentence] },
        Block::Note(terms.into()),
    ];
    blocks.extend(evaluation.warnings.iter().cloned().map(Block::Warning));
    Section::new("verdict", "Does it beat “no change”?", blocks)
}

fn markets(nowcasts: &[RecordNowcast]) -> Section {
    let mut by_market = BTreeMap::<_, Vec<_>>::new();
    for day in nowcasts {
        by_market.entry(&day.record.market_id).or_default().push(day);
    }
    let total_movement = |days: &[&RecordNowcast]| days.iter().map(|day| realised_move(day).abs()).sum::<f64>();
    let mut markets: Vec<_> = by_market.into_values().collect();
    markets.sort_by(|a, b| total_movement(b).total_cmp(&total_movement(a)));

    let mut blocks = Vec::new();
    if markets.len() > MAX_MARKETS {
        blocks.push(Block::Text(format!("These are the {MAX_MARKETS} markets that moved most, of {}.", markets.len())));
    }
    let mut panels = Vec::new();
    let mut news_rows = Vec::new();
    for days in markets.iter().take(MAX_MARKETS) {
        panels.push(timeline(days, &mut news_rows));
    }
    let header = ["No.", "Market", "Day", "Article", "Move", "Nowcast", "Score", "Weight"];
    let note = "The score says how well the article explains the move, judged with hindsight. The weight is the \
                model's probability that the article moves the price, given without seeing the move. \
                An article that fits a move need not have caused it.";
    blocks.extend([
        timelines("prices", "Prices and nowcasts", panels),
        Table::new("news", "The news attributed to each market's largest moves", &header, news_rows).open(),
        Block::Note(note.into()),
    ]);
    Section::new("markets", "Prices and news", blocks)
}

/// Returns one market's panel, and adds a numbered row to `news_rows` for each move that the panel marks.
fn timeline(days: &[&RecordNowcast], news_rows: &mut Vec<Vec<Cell>>) -> Timeline {
    let mut marked: Vec<_> = days.iter().filter(|day| top_article(day).is_some()).collect();
    marked.sort_by(|a, b| realised_move(b).abs().total_cmp(&realised_move(a).abs()));
    marked.truncate(MAX_MARKED_MOVES);

    let mut steps = Vec::new();
    for day in days {
        let RecordNowcast { record, nowcast } = day;
        let realised = realised_move(day);
        let mut row_number = None;
        if let Some(article) = top_article(day)
            && marked.iter().any(|other| other.nowcast.t == nowcast.t)
        {
            let number = news_rows.len() + 1;
            news_rows.push(vec![
                Cell::text(number),
                Cell::text(&record.market_id),
                Cell::text(date_of(nowcast.t)),
                Cell::text(&article.title),
                Cell::number(Some(realised), 3),
                Cell::number(Some(nowcast.change), 3),
                Cell::number(record.score(article.news_idx), 2),
                Cell::number(Some(article.weight), 2),
            ]);
            row_number = Some(number);
        }
        let price = nowcast.last + realised;
        steps.push(Step { t: nowcast.t, price, predicted: nowcast.p, interval: nowcast.interval, news: row_number });
    }
    Timeline { title: days[0].record.question.clone(), steps }
}

fn realised_move(day: &RecordNowcast) -> f64 {
    day.record.change().unwrap_or(0.0)
}

/// The article with the highest posterior score. For a record with no scores, it is the article with the highest
/// prior weight, if that outweighs "no news".
fn top_article<'a>(RecordNowcast { record, nowcast }: &'a RecordNowcast) -> Option<&'a WeightedArticle> {
    let score = |article: &WeightedArticle| record.score(article.news_idx).unwrap_or(0.0);
    // `max_by` returns the last of equals, which after `rev` is the one with the highest weight.
    let top = nowcast.articles.iter().rev().max_by(|a, b| score(a).total_cmp(&score(b)))?;
    let stands_out = record.is_attributed() || (record.attributions.is_empty() && top.weight > nowcast.no_news_weight);
    stands_out.then_some(top)
}

fn metrics(evaluation: &Evaluation) -> Section {
    let number = |metric: MetricEstimate, decimals| Cell::number_with_interval(metric.estimate, metric.ci, decimals);
    let row = |result: &MethodResult| {
        let metrics = &result.metrics;
        vec![
            Cell::text(method_label(result)),
            Cell::count(metrics.n),
            Cell::count(result.missing),
            number(metrics.mae, 4),
            number(metrics.mase, 3),
            number(metrics.correlation, 2),
            Cell::with_interval(Unit::Share, metrics.direction.estimate, metrics.direction.ci),
        ]
    };
    let table = |name, horizon, subset| {
        let header = ["Method", "Records", "Missing", "MAE", "MASE", "Correlation", "Direction"];
        Table::new(name, table_heading(horizon, subset), &header, evaluation.results_for(horizon, subset).map(row))
    };
    let note = "swm is the trained Social World Model, as `forecast` runs it. swm-unshrunk is its prediction before \
                shrinkage toward “no change”, as in the paper. swm-oracle weights the articles with hindsight, so it \
                cannot be used to forecast. Direction is the share of right directions among the records that moved, \
                and predicting no move counts as wrong.";
    let blocks = [
        table("nowcast", Horizon::Nowcast, Subset::All).open(),
        table("forecast", Horizon::Forecast, Subset::All).open(),
        table("nowcast-attributed", Horizon::Nowcast, Subset::Attributed).folded(),
        table("forecast-attributed", Horizon::Forecast, Subset::Attributed).folded(),
        Block::Note(note.into()),
    ];
    Section::new("measures", "Comparison with baselines", blocks)
}

fn coverage(evaluation: &Evaluation) -> Section {
    let rows = evaluation.coverage.iter().map(|coverage| {
        vec![
            Cell::text(coverage.horizon.name()),
            Cell::share(Some(coverage.level)),
            Cell::with_interval(Unit::Share, coverage.covered.estimate, coverage.covered.ci),
            Cell::number(Some(coverage.mean_width), 3),
        ]
    });
    let header = ["Horizon", "Level", "Covered", "Mean width"];
    let table = Table::new("coverage", "Prices that fell in their interval", &header, rows);
    let note = "The intervals use adaptive conformal inference: they widen after days with too many misses, and \
                narrow after days with too few.";
    Section::new("intervals", "Prediction intervals", [table.open(), Block::Note(note.into())])
}
