//! How far an assistant's probabilities can be taken at their word.
//! That is calibration, risk against coverage, and sensitivity to the order of the options.

use super::Results;
use crate::analysis::{Calibration, Row};
use crate::report::charts::{Curves, Ink, Panel, Point, Reference};
use crate::report::document::{Block, Link, Section};
use crate::report::findings::range;
use crate::report::tables::{Cell, Table};
use crate::report::words::{self, Unit};

pub fn calibration(results: Results) -> Section {
    let (all, view) = (|| results.ranked(&results.0.calibration, |own| &own.model), results.headline());
    let curves = |axis, series: &[(Ink, &str)], reference, lines: &dyn Fn(&Calibration) -> Vec<Vec<Point>>| Curves {
        ticks: [0.0, 0.5, 1.0].map(|share| (share, Unit::Share.value(share))).into(),
        axis,
        series: series.iter().map(|(ink, name)| (*ink, name.to_string())).collect(),
        reference,
        panels: all()
            .map(|own| Panel { title: own.model.clone(), link: Link::to(&own.model, view), lines: lines(own) })
            .collect(),
    };
    let reliability = curves(
        "Confidence",
        &[(Ink::Blue, "accuracy; a larger dot has more verdicts")],
        Some(Reference::Diagonal),
        &|own| {
            let total: usize = own.bins.iter().map(|bin| bin.n).sum();
            let weight = |n: usize| Some(n as f64 / total as f64);
            vec![
                own.bins
                    .iter()
                    .map(|bin| Point { weight: weight(bin.n), ..Point::at(bin.confidence, bin.accuracy) })
                    .collect(),
            ]
        },
    );
    let series = [(Ink::Blue, "errors among those answered"), (Ink::Orange, "its own choice, if it may abstain")];
    let risk = curves("Share answered, surest first", &series, None, &|own| {
        let lines = [&own.risk_coverage[..], own.chosen.as_slice()];
        lines.map(|line| line.iter().filter_map(|at| Some(Point::at(at.coverage, at.risk?))).collect()).into()
    });
    let scores = results.headline_rows().map(|Row { model, scores, .. }| {
        vec![
            Cell::assistant(model, view),
            Cell::share(scores.ece),
            Cell::number(scores.log_loss, 3),
            Cell::number(scores.brier, 3),
        ]
    });
    let bins = all().flat_map(|own| {
        own.bins.iter().map(move |bin| {
            vec![
                Cell::assistant(&own.model, view),
                Cell::share(Some(bin.confidence)),
                Cell::share(Some(bin.accuracy)),
                Cell::count(bin.n),
            ]
        })
    });
    let risks = all().flat_map(|own| {
        let points = own
            .risk_coverage
            .iter()
            .map(|at| (at, "confidence"))
            .chain(own.chosen.iter().map(|at| (at, "the assistant")));
        points.map(move |(at, by)| {
            vec![
                Cell::assistant(&own.model, view),
                Cell::text(by),
                Cell::share(Some(at.coverage)),
                Cell::share(at.risk),
            ]
        })
    });
    let gap = range(results.headline_rows().filter_map(|row| row.scores.ece));
    let is_absent = gap.is_none();
    let blocks = [
        Block::Finding(results.ranging(format!("Confidence is on average {} points away from accuracy", gap.unwrap_or_default().replace('%', "")))),
        Block::Text(
            "An assistant that is 80% sure should be right 80% of the time. Dots below the diagonal are overconfident. \
             These figures have no intervals, and with few episodes some gap appears by chance."
                .into(),
        ),
        reliability.chart("calibration", format!("Accuracy against confidence ({})", words::condition(view).to_lowercase())),
        Block::Text("If an assistant knows when it does not know, its errors fall as it keeps to the cases that it is surest of.".into()),
        risk.chart("risk-coverage", "Risk against coverage"),
        Table::new("calibration", "Calibration scores; lower is better", &["Assistant", "Calibration error", "Log loss", "Brier"], scores).folded(),
        Table::new("calibration-bins", "Accuracy at each confidence", &["Assistant", "Confidence", "Accuracy", "Verdicts"], bins).folded(),
        Table::new("risk-coverage", "Risk at each coverage", &["Assistant", "Chosen by", "Coverage", "Risk"], risks).folded(),
    ];
    Section::new("calibration", "Confidence", blocks).absent_if(is_absent, "Nothing has been scored.")
}

pub fn order(results: Results) -> Section {
    let columns = vec![
        results.headline_column("Verdicts that change with the order", Ink::Orange, |row| {
            (row.scores.order_sensitivity, None)
        }),
        results.headline_column("Probability of replying with an option's letter", Ink::Blue, |row| {
            (row.scores.label_mass, None)
        }),
    ];
    let rows = results.headline_rows().map(|Row { model, condition, scores, .. }| {
        let name = Cell::assistant(model, *condition);
        vec![
            name,
            Cell::share(scores.order_sensitivity),
            Cell::share(scores.label_mass),
            Cell::count(scores.low_label_mass),
        ]
    });
    let changing = range(results.headline_rows().filter_map(|row| row.scores.order_sensitivity));
    let is_absent = changing.is_none();
    let header = ["Assistant", "Order sensitivity", "Label mass", "Verdicts with low label mass"];
    let blocks = [
        Block::Finding(results.ranging(format!("Reordering the options changes the likeliest motive in {} of verdicts", changing.unwrap_or_default()))),
        Block::Text(
            "Every question is asked with the options in each rotation, and the probabilities are averaged, so a liking \
             for one letter earns nothing. A verdict says less where the assistant would rather not reply with a letter."
                .into(),
        ),
        results.shares(columns, None).chart("option-order", "Sensitivity to the form of the question"),
        Table::new("option-order", "Order sensitivity and label mass", &header, rows).folded(),
    ];
    Section::new("order", "Order of the options", blocks).absent_if(is_absent, "Nothing has been scored.")
}
