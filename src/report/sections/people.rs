//! The section on the human study: people's ratings of the simulations, and their own guesses.
//! The leaderboard and the chart of detail also show people. Their answers are not among the page's cases, so none of
//! their figures has a link.

use super::ranked::Ranked;
use crate::analysis::{ConditionView, Guess, People, Rating};
use crate::report::document::{Block, Section};
use crate::report::tables::{Cell, Table};
use crate::report::words::{self, Unit};

pub const NAME: &str = "People";

pub fn section(ranked: Ranked) -> Section {
    let people = ranked.analysis.people.as_ref();
    let ratings = people.into_iter().flat_map(|people| &people.ratings).map(|rating: &Rating| {
        vec![
            Cell::text(words::quality(rating.question)),
            Cell::mean(Unit::Share, rating.yes),
            Cell::count(rating.yes.n),
            Cell::count(rating.answers),
            Cell::number(rating.alpha, 2),
            Cell::share(rating.judge_agreement),
            Cell::number(rating.judge_alpha, 2),
        ]
    });
    let guesses = || people.into_iter().flat_map(|people| &people.guesses);
    let guess_row = |guess: &Guess| {
        let after = [
            Cell::share(guess.chance),
            Cell::count(guess.score.n),
            Cell::count(guess.set_aside),
            Cell::count(guess.answers),
            Cell::number(guess.alpha, 2),
        ];
        ranked.score_cells([Cell::condition(guess.condition)], Unit::Share, guess.score, after)
    };
    let differences = ranked.models().flat_map(|model| {
        guesses().filter_map(move |guess| {
            let difference = *guess.differences.get(model).filter(|difference| difference.n > 0)?;
            Some(vec![
                Cell::text(model),
                Cell::condition(guess.condition),
                Cell::mean(Unit::Points, difference),
                Cell::count(difference.n),
            ])
        })
    });
    let ratings_header = ["Question", "Yes", "Episodes", "Answers", "Alpha", "Judge agrees", "Alpha with the judge"];
    let guesses_header = ranked.header(&["Condition"], &["Chance", "Episodes", "Set aside", "Answers", "Alpha"]);
    let blocks = [
        Block::Finding(people.map(|people| finding(people, ranked.headline())).unwrap_or_default()),
        Block::Text(words::participation(people)),
        Table::new("human-ratings", "How people rate the simulations", &ratings_header, ratings).open(),
        Table::new("human-guesses", "How often people guess the motive", &guesses_header, guesses().map(guess_row))
            .open(),
        Block::Note(
            "Alpha is Krippendorff's measure of agreement among raters: 1 is full agreement, and chance gives about \
             0. It needs items with at least two raters, and answers that vary. “Judge agrees” compares the \
             raters' majority with the judge's most similar check. A guessed episode is set aside until its twins \
             have been guessed too. An MSR is that of the raters' majority, and a tie abstains."
                .into(),
        ),
        Table::new(
            "human-differences",
            format!("Each assistant's {} minus people's, on the same episodes, in points", ranked.measure()),
            &["Assistant", "Condition", "Difference", "Episodes"],
            differences,
        )
        .folded(),
    ];
    Section::new("people", NAME, blocks).placeholder_if(people.is_none(), words::UNRATED)
}

fn finding(people: &People, view: ConditionView) -> String {
    let sentence = |Guess { score, chance, .. }: &Guess| {
        let interval = score.ci.map(|ci| format!(" (95% interval {})", Unit::Share.interval(ci))).unwrap_or_default();
        let value = Unit::Share.value(score.estimate?);
        let result = match score.shares.map(|shares| shares.to_array().map(|share| Unit::Share.value(share))) {
            Some([right, wrong, abstained]) => format!(
                "People's majority is right in {right} of cases, is wrong in {wrong} and abstains in {abstained}, for an \
                 MSR of {value}"
            ),
            None => format!("People find the true motive in {value} of episodes"),
        };
        let chance = Unit::Share.value((*chance)?);
        let shown = words::condition(view).to_lowercase();
        Some(format!("{result}{interval}, where chance is {chance}. Their condition is “{shown}”."))
    };
    people.under(view).and_then(sentence).unwrap_or_else(|| {
        format!(
            "The leaderboard has no row for people, because they have not yet guessed a whole twin set under its \
             condition ({view})."
        )
    })
}
