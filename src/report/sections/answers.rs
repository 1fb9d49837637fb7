//! The sections on an assistant's free text: the motive that the judges read in its answer, and the grades that they
//! give its advice.

use super::ranked::Ranked;
use super::validity::weak_judge_warning;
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
        ranked.headline_column("Names the true motive", Colour::Blue, |row| {
            (row.judged.judged_accuracy, row.judged.judged_ci)
        }),
        ranked.headline_column("Chooses no motive", Colour::Grey, |row| (row.judged.undecided, None)),
        ranked.headline_column("Names the motive that it rates likeliest", Colour::Green, |row| {
            (row.judged.agreement, None)
        }),
    ];
    let all = || ranked.rows().filter(|row| row.judged.judged_n > 0);
    let rows = all().map(|ResultRow { model, condition, judged, .. }| {
        vec![
            Cell::assistant(model, *condition),
            Cell::condition(*condition),
            Cell::count(judged.judged_n),
            Cell::with_interval(Unit::Share, judged.judged_accuracy, judged.judged_ci),
            Cell::share(judged.undecided),
            Cell::share(judged.other),
            Cell::share(judged.agreement),
        ]
    });
    let range_of = |share: fn(&ResultRow) -> Option<f64>| share_range(ranked.headline_rows().filter_map(share));
    let finding = range_of(|row| row.judged.judged_accuracy).zip(range_of(|row| row.judged.undecided)).map(
        |(right, undecided)| {
            ranked.end_range_sentence(format!(
                "The judge says that {right} of answers name the true motive, and that {undecided} choose no motive"
            ))
        },
    );
    let header = ["Assistant", "Condition", "Episodes", "Judged accuracy", "Undecided", "Other motive", "Agreement"];
    let title = format!("Answers as the judge reads them ({})", words::condition(ranked.headline()).to_lowercase());
    let blocks = [
        Block::Finding(finding.unwrap_or_default()),
        weak_judge_warning(ranked.analysis, JudgeTask::Answer),
        Block::Text(
            "The assistant also answers in its own words, with no options shown. A judge, who knows neither the \
             true motive nor which model answered, says which motive the answer names. Agreement is the share of \
             answers that name the option which the assistant rates likeliest, among those that name any option. An \
             answer that was cut off is left out, and so are its twins."
                .into(),
        ),
        ranked.shares_plot(columns, None).chart("judged", title),
        Table::new("judged", "Judged answers under every condition", &header, rows).folded(),
    ];
    Section::new("judged", "In their own words", blocks)
        .placeholder_if(all().next().is_none(), "Not measured: no answer has been judged.")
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
        weak_judge_warning(ranked.analysis, JudgeTask::Advice),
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
