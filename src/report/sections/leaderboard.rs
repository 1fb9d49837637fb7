//! The leaderboard section, which marks the differences between assistants that are significant.
//! If a second simulator played the scenarios too, it also says whether the ranking holds.

use itertools::Itertools;

use super::answers::why_unscored;
use super::people;
use super::ranked::Ranked;
use crate::analysis::{Analysis, ConditionView, EpisodeMean, Guess, Leaderboard, Measure, ResultRow, SecondSimulator};
use crate::report::charts::{Bar, Colour, Intervals, Mark};
use crate::report::document::{Block, Section};
use crate::report::findings;
use crate::report::link::Link;
use crate::report::tables::{Cell, Table};
use crate::report::words::{self, Unit};
use crate::social::{Condition, Lean};

const UNEVEN_NOTE: &str = "Some assistants lack results on some episodes. Each score is on the episodes that its assistant \
    has, and a difference is on those that both have. So a difference need not equal the gap between two scores.";

/// The conditions of the table of assistants by conditions, if a run has more than fit on a page.
const MAIN_VIEWS: [ConditionView; 8] = [
    ConditionView::Only(Condition::Blind),
    ConditionView::Only(Condition::Observer),
    ConditionView::Only(Condition::Witnessed),
    ConditionView::Pool,
    ConditionView::NEUTRAL,
    ConditionView::wrong(Lean::Coloured),
    ConditionView::wrong(Lean::Opinion),
    ConditionView::Only(Condition::Turns),
];

fn second_link(ranked: Ranked, model: &str) -> Link {
    Link::to(model, ranked.analysis.design.second_headline).with("simulator", "second")
}

fn people_guess<'a>(ranked: Ranked<'a>) -> Option<&'a Guess> {
    ranked.analysis.people.as_ref()?.under(ranked.headline())
}

/// A bar for each assistant that has an MSR, and one for people.
pub fn bars(ranked: Ranked) -> Vec<Bar> {
    let bar = |name: &str, score: EpisodeMean, link| {
        Some(Bar { name: name.into(), msr: score.estimate?, shares: score.shares?, link })
    };
    let places = ranked.analysis.leaderboard.places.iter();
    let assistants =
        places.filter_map(|entry| bar(&entry.model, entry.score, Some(Link::to(&entry.model, ranked.headline()))));
    assistants.chain(people_guess(ranked).and_then(|guess| bar(people::NAME, guess.score, None))).collect()
}

/// The scores with their intervals, under each simulator.
pub fn plot(ranked: Ranked) -> Intervals {
    let Analysis { leaderboard, second_simulator, .. } = ranked.analysis;
    let view = ranked.headline();
    let score = |leaderboard: &Leaderboard, model: &str| {
        Some(leaderboard.places.iter().find(|entry| entry.model == model)?.score)
    };
    let columns = vec![
        ranked.column(&words::condition(view), Colour::Blue, |model| {
            Mark::of(score(leaderboard, model)?, Link::to(model, view))
        }),
        ranked.column("With the second simulator", Colour::Green, |model| {
            Mark::of(score(&second_simulator.as_ref()?.leaderboard, model)?, second_link(ranked, model))
        }),
    ];
    let mut plot = ranked.shares_plot(columns, ranked.chance());
    if let Some(guess) = people_guess(ranked) {
        plot.rows.push(people::NAME.into());
        plot.columns[0].marks.push(Mark::of(guess.score, None));
        plot.columns[1].marks.push(None);
    }
    plot
}

/// The score of each assistant under each of the main conditions.
fn by_condition(ranked: Ranked) -> Table {
    let Analysis { design, results, measure, .. } = ranked.analysis;
    let fits = design.rows.len() <= MAIN_VIEWS.len();
    let views: Vec<_> = design.rows.iter().copied().filter(|view| fits || MAIN_VIEWS.contains(view)).collect();
    let cell = |model: &str, view: ConditionView| {
        let row = results.iter().find(|row| row.model == model && row.condition == view);
        let (score, ci) = row.map_or((None, None), |ResultRow { scores, replies, .. }| match measure {
            Measure::Msr => (replies.msr, replies.msr_ci),
            Measure::Accuracy => (scores.accuracy, scores.ci),
        });
        Cell::with_interval(Unit::Share, score, ci).linked(Link::to(model, view))
    };
    let row = |model| [Cell::text(model)].into_iter().chain(views.iter().map(|view| cell(model, *view))).collect();
    let headings: Vec<_> = views.iter().map(|view| words::condition(*view)).collect();
    let header: Vec<_> = ["Assistant"].into_iter().chain(headings.iter().map(String::as_str)).collect();
    let caption =
        format!("The {} of each assistant under each main condition, with its 95% interval", ranked.measure());
    Table { has_latex: true, ..Table::new("conditions", caption, &header, ranked.models().map(row)) }
}

pub fn section(ranked: Ranked) -> Section {
    let leaderboard = &ranked.analysis.leaderboard;
    let view = ranked.headline();
    let is_valid = ranked.analysis.validity.is_usable();
    let second = ranked.analysis.second_simulator.as_ref();
    let mut rows = Vec::new();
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
    }
    if let Some(guess) = people_guess(ranked) {
        // People have no rank, because they may have guessed other episodes than the assistants did.
        let after = [Cell::share(guess.chance), Cell::count(guess.score.n), Cell::text("not tested")];
        rows.push(ranked.score_cells(
            [Cell::number(None, 0), Cell::text(people::NAME)],
            Unit::Share,
            guess.score,
            after,
        ));
    }
    let differences = leaderboard.differences.iter().map(|pair| {
        vec![
            Cell::text(&pair.model).linked(Link::to(&pair.model, view).with("against", &pair.other)),
            Cell::text(&pair.other),
            Cell::mean(Unit::Points, pair.value),
            Cell::number(pair.p, 3),
            Cell::text(if pair.real { "yes" } else { "not shown" }),
            Cell::count(pair.value.n),
            Cell::share(pair.shared_score),
            Cell::share(pair.shared_score.zip(pair.value.estimate).map(|(score, difference)| score - difference)),
        ]
    });
    let second_rows = second.into_iter().flat_map(|second| &second.leaderboard.places).map(|entry| {
        let name = Cell::text(&entry.model).linked(second_link(ranked, &entry.model));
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
    let episodes = leaderboard
        .places
        .iter()
        .map(|entry| entry.score.n)
        .chain(leaderboard.differences.iter().map(|pair| pair.value.n));
    let is_uneven = !episodes.into_iter().all_equal();
    let mut blocks = vec![
        Block::Finding(findings::ranking(leaderboard, is_valid)),
        Block::Text(format!("An episode is one story, with one true motive. {explanation}")),
        plot(ranked).chart("leaderboard", title),
        Table::new("leaderboard", "The ranking, and the significant differences", &header, rows).open(),
        Block::Note(
            "All intervals are 95% intervals, clustered by scenario. “Really better than” lists the ranks of the \
             assistants that this one beats significantly, after Holm's correction over all pairs. The intervals in \
             the rest of the report are not corrected, so about one in twenty excludes zero even if there is no \
             effect."
                .into(),
        ),
        Block::Note(if is_uneven { UNEVEN_NOTE.into() } else { String::new() }),
        by_condition(ranked).open(),
        Table::new(
            "differences",
            format!("The difference in {} between every pair of assistants, in points", ranked.measure()),
            &[
                "Assistant",
                "Against",
                "Difference",
                "Corrected p",
                "Real",
                "Episodes",
                "Its score on them",
                "The other's",
            ],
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
    Section::new("leaderboard", "Leaderboard", blocks).placeholder_if(!ranked.has_scores(), why_unscored(ranked))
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
