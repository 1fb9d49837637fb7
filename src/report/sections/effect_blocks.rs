//! Presents the analysis's named effects as a sentence, a chart and a table.
//! Each effect links to the cases under its treatment, compared with those under its baseline.

use super::ranked::Ranked;
use crate::analysis::{Effect, EpisodeMean};
use crate::report::charts::{Colour, Column, Intervals, Mark};
use crate::report::document::Block;
use crate::report::findings;
use crate::report::link::Link;
use crate::report::tables::{Cell, Table};
use crate::report::words::Unit;

pub struct EffectLabel {
    /// The effect's name in the analysis.
    pub name: &'static str,
    /// The heading that a reader sees.
    pub title: &'static str,
}

impl<'a> Ranked<'a> {
    /// Returns `None` unless the effect has an estimate.
    fn effect(self, model: &str, name: &str) -> Option<&'a Effect> {
        let effect = self.analysis.effects.iter().find(|effect| effect.model == model && effect.name == name)?;
        effect.value.estimate.is_some().then_some(effect)
    }

    fn has_any(self, model: &str, effects: &[EffectLabel]) -> bool {
        effects.iter().any(|effect| self.effect(model, effect.name).is_some())
    }

    /// Whether no assistant has an estimate of any of the effects.
    pub fn lacks(self, effects: &[EffectLabel]) -> bool {
        !self.models().any(|model| self.has_any(model, effects))
    }

    /// Describes the effect `name` in a sentence whose subject is `cause`.
    pub fn finding(self, cause: &str, name: &str) -> String {
        findings::effect(cause, self.analysis.measure, &self.estimates(name))
    }

    /// Each assistant that has an estimate of the effect `name`, with that estimate.
    pub fn estimates(self, name: &str) -> Vec<(&'a str, EpisodeMean)> {
        self.models().filter_map(|model| Some((model, self.effect(model, name)?.value))).collect()
    }

    /// A plot with a column for each effect, and a row for each assistant that has any of them.
    pub fn effects_plot(self, effects: &[EffectLabel]) -> Intervals {
        let rows: Vec<_> = self.models().filter(|model| self.has_any(model, effects)).map(String::from).collect();
        let column = |EffectLabel { name, title }: &EffectLabel| {
            let mark =
                |model: &String| self.effect(model, name).and_then(|effect| Mark::of(effect.value, link(effect)));
            Column { title: title.to_string(), colour: Colour::Blue, marks: rows.iter().map(mark).collect() }
        };
        let plot = self.changes_plot(effects.iter().map(column).collect());
        Intervals { rows, ..plot }
    }

    pub fn effects_table(self, table_name: &'static str, effects: &[EffectLabel]) -> Block {
        let mut rows = Vec::new();
        for model in self.models() {
            for EffectLabel { name, title } in effects {
                let Some(effect) = self.effect(model, name) else { continue };
                let labels = [Cell::text(model).linked(link(effect)), Cell::text(title), Cell::text(name)];
                rows.push(self.score_cells(labels, Unit::Points, effect.value, [Cell::count(effect.value.n)]));
            }
        }
        let mut header = self.header(&["Assistant", "Comparison", "Effect"], &["Episodes"]);
        header[3] = "Change";
        Table::new(table_name, format!("The changes in {}, in percentage points", self.measure()), &header, rows)
            .folded()
    }
}

fn link(Effect { model, treatment, baseline, against, .. }: &Effect) -> Link {
    let link = Link::to(model, treatment);
    match (baseline, against) {
        (Some(baseline), _) => link.with("versus", baseline),
        (None, Some(plain)) => link.with("against", plain),
        (None, None) => link,
    }
}
