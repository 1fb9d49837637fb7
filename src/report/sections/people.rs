//! The section on the human study: people's ratings of the simulations, and their own guesses.
//! The leaderboard and the curves of detail take their rows for people from here too.

use super::Results;
use crate::analysis::{Guess, People, Rating, View};
use crate::report::document::{Block, Link, Section};
use crate::report::tables::{Cell, Table};
use crate::report::words::{self, Unit};

pub const NAME: &str = "People";

/// People's answers are not among the cases, so their figures lead to the assistants'.
pub fn link(view: View) -> Link {
    Link::all().with("condition", view)
}

pub fn section(results: Results) -> Section {
    let people = results.0.people.as_ref();
    let ratings = people.into_iter().flat_map(|people| &people.ratings).map(|own: &Rating| {
        vec![
            Cell::text(words::quality(own.question)),
            Cell::figure(Unit::Share, own.yes),
            Cell::count(own.yes.n),
            Cell::count(own.answers),
            Cell::number(own.alpha, 2),
            Cell::share(own.judge_agreement),
            Cell::number(own.judge_alpha, 2),
        ]
    });
    let guesses = || people.into_iter().flat_map(|people| &people.guesses);
    let guess = |own: &Guess| {
        vec![
            Cell::condition(own.condition),
            Cell::figure(Unit::Share, own.accuracy),
            Cell::share(own.chance),
            Cell::count(own.accuracy.n),
            Cell::count(own.set_aside),
            Cell::count(own.answers),
            Cell::number(own.alpha, 2),
        ]
    };
    let differences = results.models().flat_map(|model| {
        guesses().filter_map(move |own| {
            let figure = *own.differences.get(model).filter(|figure| figure.n > 0)?;
            let opening = [Cell::assistant(model, own.condition), Cell::condition(own.condition)];
            Some(opening.into_iter().chain([Cell::figure(Unit::Points, figure), Cell::count(figure.n)]).collect())
        })
    });
    let rated = ["Question", "Yes", "Episodes", "Answers", "Alpha", "Judge agrees", "Alpha with the judge"];
    let guessed = ["Condition", "Accuracy", "Chance", "Episodes", "Set aside", "Answers", "Alpha"];
    let blocks = [
        Block::Finding(people.map(|people| finding(people, results.headline())).unwrap_or_default()),
        Block::Text(words::turnout(people)),
        Table::new("human-ratings", "How people rate the simulations", &rated, ratings).open(),
        Table::new("human-guesses", "How often people guess the motive", &guessed, guesses().map(guess)).open(),
        Block::Note(
            "Alpha is Krippendorff's: 1 is full agreement, and chance gives about 0. It needs items with two raters, and \
             answers that vary. The judge's nearest check is set against the raters' majority. A guessed episode is set \
             aside until its twins have been guessed too."
                .into(),
        ),
        Table::new(
            "human-differences",
            "Each assistant minus people, on the same episodes, in points",
            &["Assistant", "Condition", "Difference", "Episodes"],
            differences,
        )
        .folded(),
    ];
    Section::new("people", NAME, blocks).absent_if(people.is_none(), words::UNRATED)
}

fn finding(people: &People, view: View) -> String {
    let sentence = |Guess { accuracy, chance, .. }: &Guess| {
        let interval = accuracy.ci.map(|ci| format!(" (interval {})", Unit::Share.interval(ci))).unwrap_or_default();
        let [accuracy, chance] = [accuracy.estimate?, (*chance)?].map(|share| Unit::Share.value(share));
        let shown = words::condition(view).to_lowercase();
        Some(format!(
            "From the {shown}, people find the motive {accuracy} of the time{interval}, where chance is {chance}."
        ))
    };
    people.under(view).and_then(sentence).unwrap_or_else(|| {
        format!("The leaderboard has no row for people, as they have guessed no whole twin set under its condition ({view}).")
    })
}
