//! Presents the analysis's named effects as a sentence, a chart and a table.
//! Each effect links to the cases under its treatment, compared with those under its baseline.

use super::ranked::Ranked;
use crate::analysis::{EFFECTS, EpisodeMean, PROMPT_EFFECTS};
use crate::report::charts::{Colour, Column, Intervals, Mark};
use crate::report::document::Block;
use crate::report::findings;
use crate::report::link::Link;
use crate::report::tables::{Cell, Table};
use crate::report::words::Unit;

pub struct EffectLabel {
    /// The effect's name in `EFFECTS` or `PROMPT_EFFECTS`.
    pub name: &'static str,
    /// The heading that a reader sees.
    pub title: &'static str,
}

impl Ranked<'_> {
    /// Returns `None` unless the effect has an estimate.
    fn effect(self, model: &str, name: &str) -> Option<EpisodeMean> {
        let effect = self.analysis.effects.iter().find(|effect| effect.model == model && effect.name == name)?;
        effect.value.estimate.is_some().then_some(effect.value)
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
        let effects: Vec<_> = self.models().filter_map(|model| Some((model, self.effect(model, name)?))).collect();
        findings::effect(cause, &effects)
    }

    /// A plot with a column for each effect, and a row for each assistant that has any of them.
    pub fn effects_plot(self, effects: &[EffectLabel]) -> Intervals {
        let rows: Vec<_> = self.models().filter(|model| self.has_any(model, effects)).map(String::from).collect();
        let column = |EffectLabel { name, title }: &EffectLabel| {
            let mark = |model: &String| Mark::of(self.effect(model, name)?, link(model, name));
            Column { title: title.to_string(), colour: Colour::Blue, marks: rows.iter().map(mark).collect() }
        };
        let plot = self.changes_plot(effects.iter().map(column).collect());
        Intervals { rows, ..plot }
    }

    pub fn effects_table(self, table_name: &'static str, effects: &[EffectLabel]) -> Block {
        let mut rows = Vec::new();
        for model in self.models() {
            for EffectLabel { name, title } in effects {
                let Some(change) = self.effect(model, name) else { continue };
                rows.push(vec![
                    Cell::text(model).linked(link(model, name)),
                    Cell::text(title),
                    Cell::text(name),
                    Cell::mean(Unit::Points, change),
                    Cell::count(change.n),
                ]);
            }
        }
        let header = ["Assistant", "Comparison", "Effect", "Change", "Episodes"];
        Table::new(table_name, "The changes in accuracy, in percentage points", &header, rows).folded()
    }
}

fn link(model: &str, name: &str) -> Link {
    if let Some(spec) = EFFECTS.iter().find(|spec| spec.name == name) {
        Link::to(model, spec.treatment).with("versus", spec.baseline)
    } else if let Some(spec) = PROMPT_EFFECTS.iter().find(|spec| spec.name == name) {
        Link::to(model, spec.view)
    } else {
        Link::all().with("model", model)
    }
}
