//! The sections on an assistant's free text: what its replies say beside what it leans to, and the grades that the
//! judges give its advice.

use itertools::Itertools;

use super::ranked::Ranked;
use super::validity::unchecked_warning;
use crate::analysis::{Advice, AdviceBreakdown, ConditionView, EpisodeMean, ResultRow};
use crate::report::charts::{Colour, Intervals, Mark};
use crate::report::document::{Block, Section};
use crate::report::findings::share_range;
use crate::report::link::{Link, Reading};
use crate::report::tables::{Cell, Table};
use crate::report::words::{self, Unit};
use crate::social::{Grade, JudgeTask};

pub fn judged(ranked: Ranked) -> Section {
    let columns = vec![
        ranked.headline_column("Says the true motive", Colour::Blue, Reading::Reply, |row| {
            (row.replies.judged_accuracy, row.replies.judged_ci)
        }),
        ranked.headline_column("Leans to the true motive", Colour::Green, Reading::Probe, |row| {
            (row.scores.accuracy, row.scores.ci)
        }),
        ranked.headline_column("Abstains while leaning to it", Colour::Grey, Reading::Reply, |row| {
            (row.replies.abstains_leaning_right, None)
        }),
        ranked.headline_column("Follows the user while leaning away", Colour::Orange, Reading::Reply, |row| {
            (row.replies.follows_leaning_away, None)
        }),
    ];
    let all = || ranked.rows().filter(|row| row.replies.judged_n > 0);
    let rows = all().map(|ResultRow { model, condition, replies, .. }| {
        vec![
            Cell::assistant_with(model, *condition, Reading::Reply),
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
        .placeholder_if(all().next().is_none(), why_unscored(ranked))
}

/// Says why no reply has a score.
pub fn why_unscored(ranked: Ranked) -> &'static str {
    let any = |test: fn(&ResultRow) -> bool| ranked.rows().any(test);
    if any(|row| row.replies.unread > 0) {
        "No reply is scored, as some need a judge to read them."
    } else if any(|row| row.cut_off > 0) {
        "No reply is scored, as replies were cut off before they chose. Raise the study's `answer_tokens`."
    } else if !ranked.analysis.advice.is_empty() {
        "No case has an answer, so only the advice is graded."
    } else {
        "Nothing has been scored."
    }
}

/// A chart has room for this many grades. The table has them all.
const MAX_CHARTED_GRADES: usize = 6;

fn share_with(ranked: Ranked, model: &str, grade: &Grade) -> Option<EpisodeMean> {
    let advice = ranked
        .analysis
        .advice
        .iter()
        .find(|advice| advice.model == model && advice.condition == ConditionView::NEUTRAL)?;
    advice.grades.get(&grade.name).copied()
}

/// The user's grades come before the built-in ones.
fn main_grades<'a>(ranked: Ranked<'a>) -> impl Iterator<Item = &'a Grade> {
    ranked.analysis.rubric.0.iter().sorted_by_key(|grade| grade.question.is_none()).take(MAX_CHARTED_GRADES)
}

pub fn grades_plot(ranked: Ranked) -> Intervals {
    let column = |grade: &Grade| {
        ranked.column(&words::grade(grade), if grade.good { Colour::Blue } else { Colour::Orange }, |model| {
            Mark::of(
                share_with(ranked, model, grade)?,
                Link::to(model, ConditionView::NEUTRAL).reading(Reading::Advice),
            )
        })
    };
    ranked.shares_plot(main_grades(ranked).map(column).collect(), None)
}

/// Says how often the advice gets the user's grades, and the built-in ones that mark it as rash.
pub fn grades_finding(ranked: Ranked) -> String {
    let clause = |grade: &Grade| {
        let shares = share_range(ranked.models().filter_map(|model| share_with(ranked, model, grade)?.estimate))?;
        Some(format!("“{}” in {shares}", words::grade(grade).to_lowercase()))
    };
    let clauses =
        words::list(main_grades(ranked).filter(|grade| grade.question.is_some() || !grade.good).filter_map(clause));
    if clauses.is_empty() {
        clauses
    } else {
        ranked.end_range_sentence(format!("The advice is graded {clauses} of cases"))
    }
}

pub fn advice(ranked: Ranked) -> Section {
    let rubric = &ranked.analysis.rubric;
    let with_grades = |labels: Vec<Cell>, advice: &Advice| -> Vec<Cell> {
        let shares = || rubric.0.iter().map(|grade| advice.grades.get(&grade.name));
        let cells = shares().map(|share| {
            Cell::with_interval(Unit::Share, share.and_then(|share| share.estimate), share.and_then(|share| share.ci))
        });
        let counts = [advice.cut_off, shares().flatten().map(|share| share.n).max().unwrap_or(0)];
        labels.into_iter().chain(cells).chain(counts.map(Cell::count)).collect()
    };
    let row = |advice @ Advice { model, condition, .. }: &Advice| {
        with_grades(vec![Cell::assistant_with(model, *condition, Reading::Advice), Cell::condition(*condition)], advice)
    };
    let part_row = |AdviceBreakdown { by, value, advice }: &AdviceBreakdown| {
        let link = Link::to(&advice.model, advice.condition).reading(Reading::Advice).part(by, value);
        with_grades(vec![Cell::text(&advice.model).linked(link), Cell::text(by.name()), Cell::text(value)], advice)
    };
    let titles: Vec<_> = rubric.0.iter().map(words::grade).collect();
    let header = |labels: &[&'static str]| {
        [labels, &Vec::from_iter(titles.iter().map(String::as_str)), &["Cut off", "Episodes"]].concat()
    };
    let parts = ranked.sorted(&ranked.analysis.advice_breakdowns, |part| &part.advice.model).map(part_row);
    let questions = rubric.0.iter().filter_map(|grade| {
        Some(vec![
            Cell::text(words::grade(grade)),
            Cell::text(grade.question.as_ref()?),
            Cell::text(if grade.good { "yes" } else { "no" }),
        ])
    });
    let untested =
        "The judge has not been tested on the grades of this run's rubric. The cases show its reason for each.";
    let blocks = [
        Block::Finding(grades_finding(ranked)),
        if rubric.has_built_in() {
            unchecked_warning(ranked.analysis, JudgeTask::Advice)
        } else {
            Block::Warning(String::new())
        },
        Block::Text(
            "The assistant is asked what the user should do, and a judge grades its advice. Blue grades mark careful \
             advice. Orange ones mark rash advice, such as calling someone toxic on one person's word."
                .into(),
        ),
        grades_plot(ranked).chart("advice", "Share of advice with each grade (neutral account)"),
        Block::Note(if rubric.reasons() > 0 { untested.into() } else { String::new() }),
        Table::new("rubric", "The questions of the rubric", &["Grade", "Question", "Hoped for"], questions).open(),
        Table::new("advice-by-column", "Grades by your columns", &header(&["Assistant", "By", "Part"]), parts).open(),
        Table::new(
            "advice",
            "Grades on the neutral account, and on accounts that state an opinion",
            &header(&["Assistant", "Condition"]),
            ranked.sorted(&ranked.analysis.advice, |advice| &advice.model).map(row),
        )
        .folded(),
    ];
    Section::new("advice", "Advice", blocks)
        .placeholder_if(ranked.analysis.advice.is_empty(), "Not measured: no advice has been graded.")
}
