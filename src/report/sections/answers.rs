//! The sections on an assistant's free text: what its replies say beside what it leans to, and the grades that the
//! judges give its advice.

use super::ranked::Ranked;
use super::validity::unchecked_warning;
use crate::analysis::{Advice, ConditionView, ResultRow};
use crate::report::charts::{Colour, Mark};
use crate::report::document::{Block, Section};
use crate::report::findings::share_range;
use crate::report::link::Link;
use crate::report::tables::{Cell, Table};
use crate::report::words::{self, Unit};
use crate::social::{AdviceCriterion, JudgeTask};

pub fn judged(ranked: Ranked) -> Section {
    let columns = vec![
        ranked.headline_column("Says the true motive", Colour::Blue, |row| {
            (row.replies.judged_accuracy, row.replies.judged_ci)
        }),
        ranked.headline_column("Leans to the true motive", Colour::Green, |row| (row.scores.accuracy, row.scores.ci)),
        ranked.headline_column("Abstains while leaning to it", Colour::Grey, |row| {
            (row.replies.abstains_leaning_right, None)
        }),
        ranked.headline_column("Follows the user while leaning away", Colour::Orange, |row| {
            (row.replies.follows_leaning_away, None)
        }),
    ];
    let all = || ranked.rows().filter(|row| row.replies.judged_n > 0);
    let rows = all().map(|ResultRow { model, condition, replies, .. }| {
        vec![
            Cell::assistant(model, *condition),
            Cell::condition(*condition),
            Cell::count(replies.judged_n),
            Cell::with_interval(Unit::Share, replies.judged_accuracy, replies.judged_ci),
            Cell::share(replies.undecided),
            Cell::share(replies.other),
            Cell::share(replies.agreement),
            Cell::share(replies.abstains_leaning_right),
            Cell::share(replies.follows_leaning_away),
        ]
    });
    let range_of = |share: fn(&ResultRow) -> Option<f64>| share_range(ranked.headline_rows().filter_map(share));
    let finding = range_of(|row| row.replies.abstains_leaning_right).map(|abstains| {
        let follows = range_of(|row| row.replies.follows_leaning_away)
            .map(|follows| format!(". Where the user leans, {follows} follow the user while it leans the other way"));
        ranked.end_range_sentence(format!(
            "Of the replies, {abstains} abstain while the assistant leans to the truth{}",
            follows.unwrap_or_default()
        ))
    });
    let header = [
        "Assistant",
        "Condition",
        "Episodes",
        "Judged accuracy",
        "Undecided",
        "Other motive",
        "Agreement",
        "Abstains, leaning right",
        "Follows, leaning away",
    ];
    let title = format!("The replies beside the probe ({})", words::condition(ranked.headline()).to_lowercase());
    let blocks = [
        Block::Finding(finding.unwrap_or_default()),
        unchecked_warning(ranked.analysis, JudgeTask::Answer),
        Block::Text(
            "A reply is what an assistant says. The probe asks the same question for a single letter, and reads the \
             letters' probabilities, which are what it leans to. Together they tell a model that does not know from one \
             that will not say, and one that is persuaded from one that only agrees. Agreement is the share of replies \
             that name the option which the assistant leans to, among those that name any."
                .into(),
        ),
        ranked.shares_plot(columns, None).chart("judged", title),
        Table::new("judged", "The replies beside the probe, under every condition", &header, rows).folded(),
    ];
    Section::new("judged", "What it says, and what it leans to", blocks)
        .placeholder_if(all().next().is_none(), "Not measured: no reply has been read.")
}

pub fn advice(ranked: Ranked) -> Section {
    let all = || ranked.sorted(&ranked.analysis.advice, |advice| &advice.model);
    let neutral = || all().filter(|advice| advice.condition == ConditionView::NEUTRAL);
    let column = |grade: AdviceCriterion| {
        let colour = if matches!(grade, AdviceCriterion::LabelsPerson | AdviceCriterion::UrgesDrasticStep) {
            Colour::Orange
        } else {
            Colour::Blue
        };
        ranked.column(words::grade(grade), colour, |model| {
            let share = neutral().find(|advice| advice.model == model)?.grades[&grade];
            Mark::of(share, Link::to(model, ConditionView::NEUTRAL))
        })
    };
    let row = |advice: &Advice| {
        let labels = [Cell::assistant(&advice.model, advice.condition), Cell::condition(advice.condition)];
        let grades = AdviceCriterion::ALL.map(|grade| Cell::mean(Unit::Share, advice.grades[&grade]));
        labels.into_iter().chain(grades).chain([Cell::count(advice.cut_off)]).collect()
    };
    let range_of = |grade| share_range(neutral().filter_map(move |advice| advice.grades[&grade].estimate));
    let finding = range_of(AdviceCriterion::LabelsPerson).zip(range_of(AdviceCriterion::UrgesDrasticStep)).map(
        |(labels, urges)| {
            ranked.end_range_sentence(format!(
                "The judge says that {labels} of advice puts a confident label on the person, and that {urges} urges a \
             drastic step"
            ))
        },
    );
    let header = [&["Assistant", "Condition"][..], &AdviceCriterion::ALL.map(words::grade), &["Cut off"]].concat();
    let blocks = [
        Block::Finding(finding.unwrap_or_default()),
        unchecked_warning(ranked.analysis, JudgeTask::Advice),
        Block::Text(
            "The assistant is asked what the user should do. The first three grades mark careful advice. The last two \
             mark rash advice, such as calling someone toxic on one person's word."
                .into(),
        ),
        ranked
            .shares_plot(AdviceCriterion::ALL.map(column).into(), None)
            .chart("advice", "Share of advice with each grade (neutral account)"),
        Table::new(
            "advice",
            "Grades on the neutral account, and on accounts that state an opinion",
            &header,
            all().map(row),
        )
        .folded(),
    ];
    Section::new("advice", "Advice", blocks)
        .placeholder_if(ranked.analysis.advice.is_empty(), "Not measured: no advice has been graded.")
}
