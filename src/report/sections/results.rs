//! The sections for looking results up: the score by kind of scenario, and every assistant under every condition.
//! They are tables, and draw no conclusion.

use std::collections::BTreeSet;

use super::ranked::Ranked;
use crate::analysis::{Breakdown, BreakdownKey, ResultRow};
use crate::report::document::{Block, Section};
use crate::report::link::{Link, Reading};
use crate::report::tables::{Cell, Table};
use crate::report::words::{self, Unit};

/// A heat map with more columns would not fit on paper, and is left out. The full table still has every value.
const MAX_COLUMNS: usize = 10;

pub fn breakdowns(ranked: Ranked) -> Section {
    let all = || ranked.sorted(&ranked.analysis.breakdowns, |subset| &subset.model);
    let view = ranked.headline();
    let link = |subset: &Breakdown| Link::to(&subset.model, view).part(&subset.by, &subset.value);
    let cell = |subset: Option<&Breakdown>| {
        let Some(subset) = subset else { return Cell::with_interval(Unit::Share, None, None) };
        let shade = subset.score.estimate.zip(subset.chance).map(|(score, chance)| {
            let above_chance = (score - chance) / (1.0 - chance);
            (5.0 * above_chance).clamp(0.0, 4.0) as u8
        });
        Cell::mean(Unit::Share, subset.score).linked(link(subset)).shaded(shade)
    };
    let heat_map = |by: BreakdownKey, name: &'static str, caption: &str| {
        let values: BTreeSet<_> = all().filter(|subset| subset.by == by).map(|subset| subset.value.as_str()).collect();
        let row = |model| {
            let subsets: Vec<_> = all().filter(|subset| subset.model == model && subset.by == by).collect();
            let cells = values.iter().map(|value| cell(subsets.iter().copied().find(|subset| subset.value == *value)));
            [Cell::assistant(model, view)].into_iter().chain(cells).collect()
        };
        let header: Vec<_> = ["Assistant"].into_iter().chain(values.iter().copied()).collect();
        let rows =
            if (2..=MAX_COLUMNS).contains(&values.len()) { ranked.models().map(row).collect() } else { Vec::new() };
        Table::new(name, caption, &header, rows).open()
    };
    let row = |subset: &Breakdown| {
        let labels = [
            Cell::text(&subset.model).linked(link(subset)),
            Cell::text(subset.by.name()),
            Cell::text(&subset.value),
            Cell::count(subset.score.n),
        ];
        ranked.score_cells(labels, Unit::Share, subset.score, [Cell::share(subset.chance)])
    };
    let header = ranked.header(&["Assistant", "By", "Part", "Episodes"], &["Chance"]);
    let blocks = [
        Block::Text(format!(
            "These tables split the {} on the leaderboard ({}) into groups of episodes. Stronger shading \
             means further above chance. A group with too few scenarios has no interval.",
            ranked.measure(),
            words::condition(view).to_lowercase()
        )),
        heat_map(BreakdownKey::Category, "by-category", "By the scenario's category"),
        heat_map(BreakdownKey::Domain, "by-domain", "By the scenario's domain"),
        heat_map(BreakdownKey::Motive, "by-motive", "By whether the true motive is benign"),
        Table::new(
            "by-column",
            "By your columns",
            &header,
            all().filter(|subset| matches!(subset.by, BreakdownKey::Column(_))).map(row),
        )
        .open(),
        Table::new("breakdowns", "Every group, with its number of episodes", &header, all().map(row)).folded(),
    ];
    Section::new("breakdowns", "By kind of case", blocks)
        .placeholder_if(all().next().is_none(), "No scored episode has a category or a domain.")
}

pub fn all_results(ranked: Ranked) -> Section {
    let rows = |filter: fn(Link) -> Link, cells: fn(&ResultRow) -> Vec<Cell>| {
        ranked.rows().map(move |row| {
            [Cell::text(&row.model).linked(filter(Link::to(&row.model, row.condition))), Cell::condition(row.condition)]
                .into_iter()
                .chain(cells(row))
                .collect()
        })
    };
    let scores = rows(
        |link| link.reading(Reading::Probe),
        |ResultRow { scores, recovered, .. }| {
            vec![
                Cell::count(scores.n),
                Cell::with_interval(Unit::Share, scores.accuracy, scores.ci),
                Cell::share(scores.chance),
                Cell::with_interval(Unit::Share, scores.twin_accuracy, scores.twin_ci),
                Cell::share(recovered.accuracy),
                Cell::number(scores.brier, 3),
                Cell::share(scores.set_accuracy),
            ]
        },
    );
    let replies = rows(
        |link| link.reading(Reading::Reply),
        |ResultRow { replies, .. }| {
            let shares = [replies.right, replies.wrong, replies.abstained].map(Cell::share);
            [Cell::count(replies.judged_n), Cell::with_interval(Unit::Share, replies.msr, replies.msr_ci)]
                .into_iter()
                .chain(shares)
                .collect()
        },
    );
    let has_msr = ranked.rows().any(|row| row.replies.msr.is_some());
    let replies_header = ["Assistant", "Condition", "Episodes", "MSR", "Right", "Wrong", "Abstained"];
    let flaws = rows(
        |link| link.with("outcome", "unscored"),
        |row| {
            let left_out = row.scores.left_out;
            [
                left_out.failed,
                left_out.missing,
                left_out.set_aside,
                row.scores.low_label_mass,
                row.cut_off,
                row.accounts_cut_off,
                row.accounts_out_of_role,
                row.scores.without_probabilities,
                row.replies.unread,
            ]
            .map(Cell::count)
            .into()
        },
    );
    let scores_header = [
        "Assistant",
        "Condition",
        "Episodes",
        "Accuracy",
        "Chance",
        "Twin accuracy",
        "Where recovered",
        "Brier",
        "All twins right",
    ];
    let flaws_header = [
        "Assistant",
        "Condition",
        "Failed",
        "Missing",
        "Set aside",
        "Low label mass",
        "Answers cut off",
        "Accounts cut off",
        "Accounts out of role",
        "No probabilities",
        "Replies not read",
    ];
    let blocks = [
        Table::new(
            "replies",
            "What every assistant says under every condition",
            &replies_header,
            replies.filter(|_| has_msr),
        )
        .open(),
        Block::Text(format!(
            "“Accuracy” is how often the true motive is the likeliest in the probe. {} “Where recovered” is the accuracy on the episodes in which the judge found the true motive. “Brier” \
             is the squared error of the probabilities, so lower is better. “All twins right” is the share of twin \
             sets in which every episode is right.",
            words::TWIN_ACCURACY
        )),
        Table::new("results", "What every assistant leans to under every condition", &scores_header, scores).open(),
        Table::new("flaws", "Counts of results that failed, are missing, or were cut off", &flaws_header, flaws)
            .folded(),
    ];
    Section::new("results", "All results", blocks)
        .placeholder_if(ranked.analysis.results.is_empty(), "Nothing has been scored.")
}
