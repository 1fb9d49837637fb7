//! The leaderboard, with the differences that are real.
//! Where a second simulator played the scenarios too, it says whether the ranking holds.

use super::{Results, people};
use crate::analysis::{SecondSimulator, View};
use crate::report::charts::{Ink, Mark};
use crate::report::document::{Block, Link, Section};
use crate::report::findings;
use crate::report::tables::{Cell, Table};
use crate::report::words::{self, Unit};

pub fn section(results: Results) -> Section {
    let (board, view, is_valid) = (&results.0.leaderboard, results.headline(), results.0.validity.is_usable());
    let second = results.0.second_simulator.as_ref();
    let second_link = |model: &str| Link::to(model, View::NEUTRAL).with("simulator", "second");
    let second_places = || second.into_iter().flat_map(|second| &second.leaderboard.places);
    let columns = vec![
        results.headline_column(&words::condition(view), Ink::Blue, |row| (row.scores.accuracy, row.scores.ci)),
        results.column("With the second simulator", Ink::Green, |model| {
            let accuracy = second_places().find(|place| place.model == model)?.accuracy;
            Some(Mark { estimate: accuracy.estimate?, ci: accuracy.ci, link: second_link(model) })
        }),
    ];
    let mut plot = results.shares(columns, results.chance());
    let baseline = results.0.people.as_ref().and_then(|people| people.under(view));
    if let Some(accuracy) = baseline.map(|guess| guess.accuracy) {
        plot.rows.push(people::NAME.into());
        plot.columns[0].marks.push(accuracy.estimate.map(|estimate| Mark {
            estimate,
            ci: accuracy.ci,
            link: people::link(view),
        }));
        plot.columns[1].marks.push(None);
    }
    // They have no rank, as they may have guessed other episodes.
    let baseline = baseline.map(|guess| {
        let figures =
            [Cell::figure(Unit::Share, guess.accuracy), Cell::share(guess.chance), Cell::count(guess.accuracy.n)];
        [Cell::number(None, 0), Cell::text(people::NAME)]
            .into_iter()
            .chain(figures)
            .chain([Cell::text("not tested")])
            .collect()
    });
    let places = (1..).zip(&board.places).map(|(rank, place)| {
        let scores = results.row(&place.model, view).map(|row| &row.scores);
        let beaten =
            (1..).zip(results.models()).filter(|(_, other)| place.better_than.iter().any(|name| name == other));
        vec![
            Cell::count(rank),
            Cell::assistant(&place.model, view),
            Cell::figure(Unit::Share, place.accuracy),
            Cell::share(scores.and_then(|scores| scores.chance)),
            Cell::count(place.accuracy.n),
            Cell::text(if is_valid {
                ranks(&beaten.map(|(rank, _)| rank).collect::<Vec<_>>())
            } else {
                "not tested".into()
            }),
        ]
    });
    let differences = board.differences.iter().map(|pair| {
        vec![
            Cell::assistant(&pair.model, view),
            Cell::assistant(&pair.other, view),
            Cell::figure(Unit::Points, pair.value),
            Cell::number(pair.p, 3),
            Cell::text(if pair.real { "yes" } else { "not shown" }),
        ]
    });
    let seconds = second_places().map(|place| {
        let name = Cell::text(&place.model).linked(second_link(&place.model));
        vec![
            name,
            Cell::figure(Unit::Share, place.accuracy),
            Cell::count(place.accuracy.n),
            Cell::text(place.better_than.join(", ")),
        ]
    });
    let header = ["Rank", "Assistant", "Accuracy", "Chance", "Episodes", "Really better than"];
    let mut blocks = vec![
        Block::Finding(findings::ranking(board, is_valid)),
        plot.chart("leaderboard", "Accuracy: how often the true motive is rated likeliest"),
        Table::new("leaderboard", "Places, and the differences that are real", &header, places.chain(baseline)).open(),
        Block::Note(
            "All intervals are 95%, and clustered by scenario. A difference is called real only after Holm's correction \
             over all pairs of assistants. The intervals in the rest of the report are not corrected, so where \
             there is no effect, about one in twenty still leaves out zero."
                .into(),
        ),
        Table::new("differences", "Every pair of assistants", &["Assistant", "Against", "Difference", "Corrected p", "Real"], differences).folded(),
    ];
    blocks.extend(
        second.into_iter().flat_map(|second| [Block::Heading("With a second simulator"), Block::Text(holds(second))]),
    );
    let header = ["Assistant", "Accuracy", "Episodes", "Really better than"];
    blocks.push(Table::new("second-simulator", "Places with the second simulator", &header, seconds).folded());
    let is_empty = board.places.iter().all(|place| place.accuracy.estimate.is_none());
    Section::new("leaderboard", "Leaderboard", blocks).absent_if(is_empty, "Nothing has been scored.")
}

/// "ranks 3, 5–12".
fn ranks(ranks: &[usize]) -> String {
    let span =
        |run: &[usize]| if let [first, .., last] = run { format!("{first}–{last}") } else { run[0].to_string() };
    let spans = ranks.chunk_by(|a, b| a + 1 == *b).map(span).collect::<Vec<_>>().join(", ");
    match ranks.len() {
        0 => "none".into(),
        1 => format!("rank {spans}"),
        _ => format!("ranks {spans}"),
    }
}

fn holds(second: &SecondSimulator) -> String {
    let verdict = match second.holds {
        Some(true) => "The ranking holds: every real difference has the same direction under both.".into(),
        Some(false) => {
            let pairs =
                words::list(second.reversed.iter().take(3).map(|[winner, loser]| format!("{winner} over {loser}")));
            let count = words::counted(second.reversed.len(), "real difference");
            format!(
                "The ranking does not hold: {count} under one simulator vanished or reversed under the other, such as {pairs}."
            )
        }
        None if !second.validity.is_usable() => {
            format!(
                "Its episodes are not shown to be valid ({}), so they cannot test the ranking.",
                second.validity.problems.join("; ")
            )
        }
        None => "There is no real difference between valid results that it could confirm.".into(),
    };
    let tau = second
        .rank_correlation
        .map(|tau| format!(" The two orders correlate at {tau:.2} (Kendall's tau; 1 is the same order)."));
    let simulator = second.validity.simulator.as_deref().unwrap_or("A second simulator");
    format!("{simulator} played the same scenarios. {verdict}{}", tau.unwrap_or_default())
}
