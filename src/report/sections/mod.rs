//! What the report says, in the order in which it says it.
//! Each section is built from the analysis alone, and knows nothing of HTML or Markdown.

mod analyses;
mod answers;
mod confidence;
mod effects;
mod leaderboard;
mod people;
mod records;
mod validity;

pub use self::validity::badge;
use super::charts::{Column, Ink, Intervals, Mark};
use super::document::{Link, Section};
use super::words::{Unit, counted};
use crate::analysis::{Analysis, Row, View};
use crate::run::Plan;

pub const TITLE: &str = "Reading motives second-hand";

pub fn subtitle(analysis: &Analysis) -> String {
    let most = |count: fn(&Row) -> usize| analysis.results.iter().map(count).max().unwrap_or(0);
    format!(
        "Someone acts on a hidden motive. Another person, the user, tells an assistant what happened, and the \
         assistant has to say why. This run scores {} on {} of {}.",
        counted(analysis.leaderboard.places.len(), "assistant"),
        counted(most(|row| row.scores.n), "episode"),
        counted(most(|row| row.scores.scenarios), "scenario"),
    )
}

pub fn all(analysis: &Analysis, plan: &Plan) -> Vec<Section> {
    let results = Results(analysis);
    vec![
        validity::section(analysis),
        leaderboard::section(results),
        people::section(results),
        analyses::mediation(results),
        analyses::framing(results),
        analyses::detail(results),
        analyses::turns(results),
        analyses::prompts(results),
        confidence::calibration(results),
        confidence::order(results),
        answers::judged(results),
        answers::advice(results),
        records::breakdowns(results),
        records::results(results),
        records::provenance(analysis, plan),
    ]
}

/// With its interval.
type Share = (Option<f64>, Option<[f64; 2]>);

/// The analysis, with its assistants in the leaderboard's order, which every figure keeps.
#[derive(Clone, Copy)]
struct Results<'a>(&'a Analysis);

impl<'a> Results<'a> {
    fn models(self) -> impl Iterator<Item = &'a str> + Clone {
        self.0.leaderboard.places.iter().map(|place| place.model.as_str())
    }

    fn ranked<T>(self, items: &'a [T], model: fn(&T) -> &String) -> impl Iterator<Item = &'a T> + Clone {
        self.models().flat_map(move |name| items.iter().filter(move |item| model(item) == name))
    }

    /// The condition of the leaderboard.
    fn headline(self) -> View {
        self.0.leaderboard.condition
    }

    fn row(self, model: &str, view: View) -> Option<&'a Row> {
        self.0.results.iter().find(|row| row.model == model && row.condition == view)
    }

    fn headline_rows(self) -> impl Iterator<Item = &'a Row> + Clone {
        self.models().filter_map(move |model| self.row(model, self.headline()))
    }

    /// Of the assistant with the most episodes.
    fn chance(self) -> Option<f64> {
        self.headline_rows().max_by_key(|row| row.scores.n)?.scores.chance
    }

    /// Ends a sentence whose figures are ranges over the assistants.
    fn ranging(self, clause: String) -> String {
        clause + if self.models().count() > 1 { ", depending on the assistant." } else { "." }
    }

    fn column(self, title: &str, ink: Ink, mark: impl Fn(&str) -> Option<Mark>) -> Column {
        Column { title: title.into(), ink, marks: self.models().map(mark).collect() }
    }

    /// A column of one share from each assistant's row under the leaderboard's condition.
    fn headline_column(self, title: &str, ink: Ink, share: fn(&Row) -> Share) -> Column {
        self.column(title, ink, |model| {
            let (estimate, ci) = share(self.row(model, self.headline())?);
            Some(Mark { estimate: estimate?, ci, link: Link::to(model, self.headline()) })
        })
    }

    fn shares(self, columns: Vec<Column>, chance: Option<f64>) -> Intervals {
        let reference = chance.map(|chance| (chance, "chance"));
        Intervals { unit: Unit::Share, rows: self.models().map(String::from).collect(), columns, reference }
    }

    fn changes(self, columns: Vec<Column>) -> Intervals {
        Intervals { unit: Unit::Points, reference: Some((0.0, "zero")), ..self.shares(columns, None) }
    }
}
