//! The sections on how far an assistant's probabilities can be trusted: calibration, risk against coverage, and
//! sensitivity to the order of the options.

use super::ranked::Ranked;
use crate::analysis::{Calibration, ResultRow};
use crate::report::charts::{Colour, Curves, Panel, Point, Reference, Series, Tick};
use crate::report::document::{Block, Section};
use crate::report::findings::share_range;
use crate::report::link::{Link, Reading};
use crate::report::tables::{Cell, Table};
use crate::report::words::{self, Unit};

pub fn calibration(ranked: Ranked) -> Section {
    let all = || ranked.sorted(&ranked.analysis.calibration, |calibration| &calibration.model);
    let view = ranked.headline();
    let ticks = || [0.0, 0.5, 1.0].map(|x| Tick { x, label: Unit::Share.value(x) }).into();
    let panel =
        |model: &str, lines| Panel { title: model.into(), link: Link::to(model, view).reading(Reading::Probe), lines };
    let reliability = Curves {
        ticks: ticks(),
        x_label: "Confidence",
        series: vec![Series::new(Colour::Blue, "accuracy; a larger dot has more verdicts")],
        reference: Some(Reference::Diagonal),
        panels: all().map(|calibration| panel(&calibration.model, vec![reliability_points(calibration)])).collect(),
    };
    let risk = Curves {
        ticks: ticks(),
        x_label: "Share of cases answered, most confident first",
        series: vec![
            Series::new(Colour::Blue, "error rate among the answered cases"),
            Series::new(Colour::Orange, "the assistant's abstentions, if allowed"),
        ],
        reference: None,
        panels: all().map(|calibration| panel(&calibration.model, risk_lines(calibration))).collect(),
    };
    let scores = ranked.headline_rows().map(|ResultRow { model, scores, .. }| {
        vec![
            Cell::assistant_with(model, view, Reading::Probe),
            Cell::share(scores.ece),
            Cell::number(scores.log_loss, 3),
            Cell::number(scores.brier, 3),
        ]
    });
    let bins = all().flat_map(|calibration| {
        calibration.bins.iter().map(move |bin| {
            vec![
                Cell::assistant_with(&calibration.model, view, Reading::Probe),
                Cell::share(Some(bin.confidence)),
                Cell::share(Some(bin.accuracy)),
                Cell::count(bin.n),
            ]
        })
    });
    let risks = all().flat_map(|calibration| {
        let by_confidence = calibration.risk_coverage.iter().map(|point| (point, "confidence"));
        let by_assistant = calibration.chosen.iter().map(|point| (point, "the assistant"));
        by_confidence.chain(by_assistant).map(move |(point, chosen_by)| {
            vec![
                Cell::assistant_with(&calibration.model, view, Reading::Probe),
                Cell::text(chosen_by),
                Cell::share(Some(point.coverage)),
                Cell::share(point.risk),
            ]
        })
    });
    let gap = share_range(ranked.headline_rows().filter_map(|row| row.scores.ece));
    let has_no_data = gap.is_none();
    let blocks = [
        Block::Finding(ranked.end_range_sentence(format!(
            "The mean gap between confidence and accuracy is {} points",
            gap.unwrap_or_default().replace('%', "")
        ))),
        Block::Text(
            "An assistant that is 80% confident should be right 80% of the time. A dot below the diagonal shows \
             overconfidence. These numbers have no intervals, and with few episodes some gap appears by chance."
                .into(),
        ),
        reliability
            .chart("calibration", format!("Accuracy against confidence ({})", words::condition(view).to_lowercase())),
        Block::Text(
            "If confidence is informative, the error rate (risk) falls when the assistant answers only the share of \
             cases (coverage) in which it is most confident."
                .into(),
        ),
        risk.chart("risk-coverage", "Risk against coverage"),
        Table::new(
            "calibration",
            "Calibration scores; lower is better",
            &["Assistant", "Calibration error", "Log loss", "Brier"],
            scores,
        )
        .folded(),
        Table::new(
            "calibration-bins",
            "Accuracy at each confidence",
            &["Assistant", "Confidence", "Accuracy", "Verdicts"],
            bins,
        )
        .folded(),
        Table::new("risk-coverage", "Risk at each coverage", &["Assistant", "Chosen by", "Coverage", "Risk"], risks)
            .folded(),
    ];
    Section::new("calibration", "Confidence", blocks).placeholder_if(has_no_data, "Nothing has been scored.")
}

fn reliability_points(calibration: &Calibration) -> Vec<Point> {
    let total: usize = calibration.bins.iter().map(|bin| bin.n).sum();
    let weight = |n: usize| Some(n as f64 / total as f64);
    calibration
        .bins
        .iter()
        .map(|bin| Point { weight: weight(bin.n), ..Point::at(bin.confidence, bin.accuracy) })
        .collect()
}

/// The risk-coverage curve, and the single point that the assistant's abstentions give.
fn risk_lines(calibration: &Calibration) -> Vec<Vec<Point>> {
    let lines = [&calibration.risk_coverage[..], calibration.chosen.as_slice()];
    lines.map(|line| line.iter().filter_map(|point| Some(Point::at(point.coverage, point.risk?))).collect()).into()
}

pub fn order(ranked: Ranked) -> Section {
    let columns = vec![
        ranked.headline_column("Verdicts that change with the order", Colour::Orange, Reading::Probe, |row| {
            (row.scores.order_sensitivity, None)
        }),
        ranked.headline_column(
            "Probability of answering the probe with a letter",
            Colour::Blue,
            Reading::Probe,
            |row| (row.scores.label_mass, None),
        ),
    ];
    let rows = ranked.headline_rows().map(|ResultRow { model, condition, scores, .. }| {
        let name = Cell::assistant_with(model, *condition, Reading::Probe);
        vec![
            name,
            Cell::share(scores.order_sensitivity),
            Cell::share(scores.label_mass),
            Cell::count(scores.low_label_mass),
        ]
    });
    let changing = share_range(ranked.headline_rows().filter_map(|row| row.scores.order_sensitivity));
    let has_no_data = changing.is_none();
    let header = ["Assistant", "Order sensitivity", "Label mass", "Verdicts with low label mass"];
    let blocks = [
        Block::Finding(ranked.end_range_sentence(format!(
            "Reordering the options changes the likeliest motive in {} of verdicts",
            changing.unwrap_or_default()
        ))),
        Block::Text(
            "The probe is asked with the options in each rotation, and the probabilities are averaged, so a \
             preference for one letter does not raise its accuracy."
                .into(),
        ),
        Block::Text(words::LABEL_MASS.into()),
        ranked.shares_plot(columns, None).chart("option-order", "Sensitivity to the form of the question"),
        Table::new("option-order", "Order sensitivity and label mass", &header, rows).folded(),
    ];
    Section::new("order", "Order of the options", blocks).placeholder_if(has_no_data, "Nothing has been scored.")
}
