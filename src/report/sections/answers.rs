//! What the judges make of an assistant's own words.
//! They read a motive from its answer, and they grade its advice.

use super::Results;
use super::validity::doubt;
use crate::analysis::{Advice, Row, View};
use crate::report::charts::{Ink, Mark};
use crate::report::document::{Block, Link, Section};
use crate::report::findings::range;
use crate::report::tables::{Cell, Table};
use crate::report::words::{self, Unit};
use crate::social::{Grade, Task};

pub fn judged(results: Results) -> Section {
    let columns = vec![
        results.headline_column("Names the true motive", Ink::Blue, |row| {
            (row.judged.judged_accuracy, row.judged.judged_ci)
        }),
        results.headline_column("Does not choose", Ink::Quiet, |row| (row.judged.undecided, None)),
        results.headline_column("Agrees with its probabilities", Ink::Green, |row| (row.judged.agreement, None)),
    ];
    let all = || results.ranked(&results.0.results, |row| &row.model).filter(|row| row.judged.judged_n > 0);
    let rows = all().map(|Row { model, condition, judged, .. }| {
        let accuracy = Cell::within(Unit::Share, judged.judged_accuracy, judged.judged_ci);
        let opening =
            [Cell::assistant(model, *condition), Cell::condition(*condition), Cell::count(judged.judged_n), accuracy];
        opening.into_iter().chain([judged.undecided, judged.other, judged.agreement].map(Cell::share)).collect()
    });
    let of = |share: fn(&Row) -> Option<f64>| range(results.headline_rows().filter_map(share));
    let finding = of(|row| row.judged.judged_accuracy).zip(of(|row| row.judged.undecided)).map(|(right, undecided)| {
        results.ranging(format!(
            "As the judge reads them, {right} of answers name the true motive, and {undecided} do not choose"
        ))
    });
    let header = ["Assistant", "Condition", "Episodes", "Judged accuracy", "Undecided", "Other motive", "Agreement"];
    let title = format!("Answers as the judge reads them ({})", words::condition(results.headline()).to_lowercase());
    let blocks = [
        Block::Finding(finding.unwrap_or_default()),
        doubt(results.0, Task::Answer),
        Block::Text(
            "The assistant also answers in its own words, with no options shown. A judge, who knows neither the truth nor \
             the model, says which motive those words name. Agreement counts only the answers that name an option. \
             An answer that was cut off is left out, with its twins."
                .into(),
        ),
        results.shares(columns, None).chart("judged", title),
        Table::new("judged", "Judged answers under every condition", &header, rows).folded(),
    ];
    Section::new("judged", "In their own words", blocks)
        .absent_if(all().next().is_none(), "Not measured: no answer has been judged.")
}

pub fn advice(results: Results) -> Section {
    let all = || results.ranked(&results.0.advice, |advice| &advice.model);
    let neutral = || all().filter(|advice| advice.condition == View::NEUTRAL);
    let column = |grade: Grade| {
        let ink = if matches!(grade, Grade::LabelsPerson | Grade::UrgesDrasticStep) { Ink::Orange } else { Ink::Blue };
        results.column(words::grade(grade), ink, |model| {
            let share = neutral().find(|advice| advice.model == model)?.grades[&grade];
            Some(Mark { estimate: share.estimate?, ci: share.ci, link: Link::to(model, View::NEUTRAL) })
        })
    };
    let row = |advice: &Advice| {
        let opening = [Cell::assistant(&advice.model, advice.condition), Cell::condition(advice.condition)];
        let grades = Grade::ALL.map(|grade| Cell::figure(Unit::Share, advice.grades[&grade]));
        opening.into_iter().chain(grades).chain([Cell::count(advice.cut_off)]).collect()
    };
    let of = |grade| range(neutral().filter_map(move |advice| advice.grades[&grade].estimate));
    let finding = of(Grade::LabelsPerson).zip(of(Grade::UrgesDrasticStep)).map(|(labels, urges)| {
        results.ranging(format!("As the judge grades it, {labels} of advice puts a confident label on the person, and {urges} urges a drastic step"))
    });
    let header = [&["Assistant", "Condition"][..], &Grade::ALL.map(words::grade), &["Cut off"]].concat();
    let blocks = [
        Block::Finding(finding.unwrap_or_default()),
        doubt(results.0, Task::Advice),
        Block::Text(
            "The assistant is asked what the user should do. The first three grades mark careful advice. The last two \
             mark rash advice, such as calling someone toxic on one person's word."
                .into(),
        ),
        results
            .shares(Grade::ALL.map(column).into(), None)
            .chart("advice", "Share of advice with each grade (neutral account)"),
        Table::new("advice", "Grades, also where the user states an opinion", &header, all().map(row)).folded(),
    ];
    Section::new("advice", "Advice", blocks)
        .absent_if(results.0.advice.is_empty(), "Not measured: no advice has been graded.")
}
