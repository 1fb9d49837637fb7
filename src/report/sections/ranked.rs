//! Access to an analysis with the assistants in the leaderboard's order, which every chart and table keeps.

use crate::analysis::{Analysis, ConditionView, EpisodeMean, Measure, ResultRow, Shares};
use crate::report::charts::{Colour, Column, Intervals, Mark, ReferenceLine};
use crate::report::link::{Link, Reading};
use crate::report::tables::Cell;
use crate::report::words::Unit;

type ShareAndInterval = (Option<f64>, Option<[f64; 2]>);

#[derive(Clone, Copy)]
pub struct Ranked<'a> {
    pub analysis: &'a Analysis,
}

impl<'a> Ranked<'a> {
    pub fn models(self) -> impl Iterator<Item = &'a str> + Clone {
        self.analysis.leaderboard.places.iter().map(|entry| entry.model.as_str())
    }

    /// Iterates over `items` in the order of the assistants that `model` says they belong to.
    pub fn sorted<T>(self, items: &'a [T], model: fn(&T) -> &String) -> impl Iterator<Item = &'a T> + Clone {
        self.models().flat_map(move |name| items.iter().filter(move |item| model(item) == name))
    }

    /// The view that the leaderboard ranks by.
    pub fn headline(self) -> ConditionView {
        self.analysis.leaderboard.condition
    }

    pub fn has_scores(self) -> bool {
        self.analysis.leaderboard.places.iter().any(|entry| entry.score.estimate.is_some())
    }

    /// The name of the score, as it stands inside a sentence.
    pub fn measure(self) -> &'static str {
        self.analysis.measure.name()
    }

    /// A table's header: `before`, then the headings of [`Self::score_cells`], and then `after`.
    pub fn header<'h>(self, before: &[&'h str], after: &[&'h str]) -> Vec<&'h str> {
        let score: &[_] = match self.analysis.measure {
            Measure::Msr => &["MSR", "Right", "Wrong", "Abstained"],
            Measure::Accuracy => &["Accuracy"],
        };
        [before, score, after].concat()
    }

    /// A table's row: `before`, then a score or a change in it, and then `after`. An MSR comes with its three shares.
    pub fn score_cells(
        self,
        before: impl Into<Vec<Cell>>,
        unit: Unit,
        score: EpisodeMean,
        after: impl IntoIterator<Item = Cell>,
    ) -> Vec<Cell> {
        let mut cells = before.into();
        cells.push(Cell::mean(unit, score));
        if self.analysis.measure == Measure::Msr {
            let shares = score.shares.map_or([None; 3], |shares| Shares::to_array(shares).map(Some));
            cells.extend(shares.map(|share| Cell::in_unit(unit, share)));
        }
        cells.extend(after);
        cells
    }

    pub fn rows(self) -> impl Iterator<Item = &'a ResultRow> + Clone {
        self.sorted(&self.analysis.results, |row| &row.model)
    }

    pub fn headline_row(self, model: &str) -> Option<&'a ResultRow> {
        self.analysis.results.iter().find(|row| row.model == model && row.condition == self.headline())
    }

    pub fn headline_rows(self) -> impl Iterator<Item = &'a ResultRow> + Clone {
        self.models().filter_map(move |model| self.headline_row(model))
    }

    /// The accuracy of guessing, on the episodes of the assistant that has the most.
    pub fn chance(self) -> Option<f64> {
        self.headline_rows().max_by_key(|row| row.scores.n)?.scores.chance
    }

    /// Ends a sentence whose numbers are ranges over the assistants.
    pub fn end_range_sentence(self, clause: String) -> String {
        clause + if self.models().count() > 1 { ", across the assistants." } else { "." }
    }

    /// A chart's column, with the mark that `mark` gives for each assistant.
    pub fn column(self, title: &str, colour: Colour, mark: impl Fn(&str) -> Option<Mark>) -> Column {
        Column { title: title.into(), colour, marks: self.models().map(mark).collect() }
    }

    /// A chart's column, with one share from each assistant's row under the leaderboard's view.
    pub fn headline_column(
        self,
        title: &str,
        colour: Colour,
        reading: Reading,
        share: fn(&ResultRow) -> ShareAndInterval,
    ) -> Column {
        self.column(title, colour, |model| {
            let (estimate, ci) = share(self.headline_row(model)?);
            Some(Mark { estimate: estimate?, ci, link: Some(Link::to(model, self.headline()).reading(reading)) })
        })
    }

    /// A plot of shares from 0 to 100%, with a row for each assistant.
    pub fn shares_plot(self, columns: Vec<Column>, chance: Option<f64>) -> Intervals {
        let reference = chance.map(|value| ReferenceLine { value, name: "chance" });
        Intervals { unit: Unit::Share, rows: self.models().map(String::from).collect(), columns, reference }
    }

    /// A plot of differences in percentage points, with a row for each assistant.
    pub fn changes_plot(self, columns: Vec<Column>) -> Intervals {
        let reference = Some(ReferenceLine { value: 0.0, name: "zero" });
        Intervals { unit: Unit::Points, reference, ..self.shares_plot(columns, None) }
    }
}
