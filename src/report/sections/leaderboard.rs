//! The leaderboard section, which marks the differences between assistants that are significant.
//! If a second simulator played the scenarios too, it also says whether the ranking holds.

use super::people;
use super::ranked::Ranked;
use crate::analysis::{EpisodeMean, Measure, SecondSimulator};
use crate::report::charts::{self, Bar, Colour, Mark};
use crate::report::document::{Block, Section};
use crate::report::findings;
use crate::report::link::Link;
use crate::report::tables::{Cell, Table};
use crate::report::words::{self, Unit};

pub fn section(ranked: Ranked) -> Section {
    let leaderboard = &ranked.analysis.leaderboard;
    let view = ranked.headline();
    let is_valid = ranked.analysis.validity.is_usable();
    let second = ranked.analysis.second_simulator.as_ref();
    let second_link = |model: &str| Link::to(model, ranked.analysis.design.second_headline).with("simulator", "second");
    let second_entries = || second.into_iter().flat_map(|second| &second.leaderboard.places);
    let columns = vec![
        ranked.column(&words::condition(view), Colour::Blue, |model| {
            Mark::of(leaderboard.places.iter().find(|entry| entry.model == model)?.score, Link::to(model, view))
        }),
        ranked.column("With the second simulator", Colour::Green, |model| {
            Mark::of(second_entries().find(|entry| entry.model == model)?.score, second_link(model))
        }),
    ];
    let mut plot = ranked.shares_plot(columns, ranked.chance());
    let mut rows = Vec::new();
    let mut bars = Vec::new();
    let bar = |name: &str, score: EpisodeMean, link| {
        Some(Bar { name: name.into(), msr: score.estimate?, shares: score.shares?, link })
    };
    for (rank, entry) in (1..).zip(&leaderboard.places) {
        let beaten = (1..).zip(&leaderboard.places).filter(|(_, other)| entry.better_than.contains(&other.model));
        let beaten_ranks: Vec<_> = beaten.map(|(rank, _)| rank).collect();
        let after = [
            Cell::share(ranked.headline_row(&entry.model).and_then(|row| row.scores.chance)),
            Cell::count(entry.score.n),
            Cell::text(if is_valid { format_ranks(&beaten_ranks) } else { "not tested".into() }),
        ];
        rows.push(ranked.score_cells(
            [Cell::count(rank), Cell::assistant(&entry.model, view)],
            Unit::Share,
            entry.score,
            after,
        ));
        bars.extend(bar(&entry.model, entry.score, Link::to(&entry.model, view)));
    }
    if let Some(guess) = ranked.analysis.people.as_ref().and_then(|people| people.under(view)) {
        plot.rows.push(people::NAME.into());
        plot.columns[0].marks.push(Mark::of(guess.score, people::link(view)));
        plot.columns[1].marks.push(None);
        // People have no rank, because they may have guessed other episodes than the assistants did.
        let after = [Cell::share(guess.chance), Cell::count(guess.score.n), Cell::text("not tested")];
        rows.push(ranked.score_cells(
            [Cell::number(None, 0), Cell::text(people::NAME)],
            Unit::Share,
            guess.score,
            after,
        ));
        bars.extend(bar(people::NAME, guess.score, people::link(view)));
    }
    let differences = leaderboard.differences.iter().map(|pair| {
        vec![
            Cell::assistant(&pair.model, view),
            Cell::assistant(&pair.other, view),
            Cell::mean(Unit::Points, pair.value),
            Cell::number(pair.p, 3),
            Cell::text(if pair.real { "yes" } else { "not shown" }),
        ]
    });
    let second_rows = second_entries().map(|entry| {
        let name = Cell::text(&entry.model).linked(second_link(&entry.model));
        ranked.score_cells(
            [name],
            Unit::Share,
            entry.score,
            [Cell::count(entry.score.n), Cell::text(entry.better_than.join(", "))],
        )
    });
    let header = ranked.header(&["Rank", "Assistant"], &["Chance", "Episodes", "Really better than"]);
    let (explanation, title) = match ranked.analysis.measure {
        Measure::Msr => (words::msr(ranked.analysis.scoring.abstention_credit), "The MSR, with its 95% interval"),
        Measure::Accuracy => (String::new(), "Accuracy: how often the true motive is rated likeliest"),
    };
    let mut blocks = vec![
        Block::Finding(findings::ranking(leaderboard, is_valid)),
        Block::Text(explanation),
        charts::stacked_bars("replies", "What the assistants say", &bars),
        plot.chart("leaderboard", title),
        Table::new("leaderboard", "The ranking, and the significant differences", &header, rows).open(),
        Block::Note(
            "All intervals are 95% intervals, clustered by scenario. “Really better than” lists the ranks of the \
             assistants that this one beats significantly, after Holm's correction over all pairs. The intervals in \
             the rest of the report are not corrected, so about one in twenty excludes zero even if there is no \
             effect."
                .into(),
        ),
        Table::new(
            "differences",
            format!("The difference in {} between every pair of assistants, in points", ranked.measure()),
            &["Assistant", "Against", "Difference", "Corrected p", "Real"],
            differences,
        )
        .folded(),
    ];
    if let Some(second) = second {
        blocks.push(Block::Heading("With a second simulator"));
        blocks.push(Block::Text(second_simulator_text(second)));
    }
    let header = ranked.header(&["Assistant"], &["Episodes", "Really better than"]);
    blocks.push(Table::new("second-simulator", "The ranking with the second simulator", &header, second_rows).folded());
    let has_no_data = leaderboard.places.iter().all(|entry| entry.score.estimate.is_none());
    Section::new("leaderboard", "Leaderboard", blocks).placeholder_if(has_no_data, "Nothing has been scored.")
}

/// Formats ascending ranks as in "ranks 3, 5–12".
fn format_ranks(ranks: &[usize]) -> String {
    let span =
        |run: &[usize]| if let [first, .., last] = run { format!("{first}–{last}") } else { run[0].to_string() };
    let spans = ranks.chunk_by(|a, b| a + 1 == *b).map(span).collect::<Vec<_>>().join(", ");
    match ranks.len() {
        0 => "none".into(),
        1 => format!("rank {spans}"),
        _ => format!("ranks {spans}"),
    }
}

fn second_simulator_text(second: &SecondSimulator) -> String {
    let conclusion = match second.holds {
        Some(true) => {
            "The ranking holds: every significant difference has the same direction under both simulators.".into()
        }
        Some(false) => {
            let pairs =
                words::list(second.reversed.iter().take(3).map(|[winner, loser]| format!("{winner} over {loser}")));
            let count = words::counted(second.reversed.len(), "significant difference");
            format!(
                "The ranking does not hold: {count} under one simulator vanished or reversed under the other, \
                 such as {pairs}."
            )
        }
        None if !second.validity.is_usable() => {
            format!(
                "Its episodes cannot test the ranking, because they are not shown to be valid: {}.",
                second.validity.problems.join("; ")
            )
        }
        None => "The ranking cannot be tested. That needs valid episodes, and a significant difference between \
             assistants on the user's messages."
            .into(),
    };
    let tau = second
        .rank_correlation
        .map(|tau| format!(" Kendall's tau between the two rankings is {tau:.2}, where 1 means the same order."));
    let simulator = second.validity.simulator.as_deref().unwrap_or("A second simulator");
    format!("{simulator} played the same scenarios. {conclusion}{}", tau.unwrap_or_default())
}
