//! Named effects as a sentence, a chart and a table.
//! Each effect leads to the cases under its condition, set against those that it is compared with.

use super::Results;
use crate::analysis::{EFFECTS, Figure, PROMPT_EFFECTS};
use crate::report::charts::{Column, Ink, Intervals, Mark};
use crate::report::document::{Block, Link};
use crate::report::findings;
use crate::report::tables::{Cell, Table};
use crate::report::words::Unit;

/// An effect's name in the analysis, and its heading.
pub type Named = (&'static str, &'static str);

impl Results<'_> {
    /// Absent unless it has an estimate.
    fn effect(self, model: &str, name: &str) -> Option<Figure> {
        let effect = self.0.effects.iter().find(|effect| effect.model == model && effect.name == name)?;
        effect.value.estimate.map(|_| effect.value)
    }

    pub(super) fn lacks(self, effects: &[Named]) -> bool {
        effects.iter().all(|(name, _)| self.models().all(|model| self.effect(model, name).is_none()))
    }

    pub(super) fn finding(self, cause: &str, name: &str) -> String {
        let effects: Vec<_> = self.models().filter_map(|model| Some((model, self.effect(model, name)?))).collect();
        findings::effect(cause, &effects)
    }

    /// With a row for each assistant that has one of the effects.
    pub(super) fn effects_plot(self, effects: &[Named]) -> Intervals {
        let has_any = |model: &&str| effects.iter().any(|(name, _)| self.effect(model, name).is_some());
        let (rows, mut plot): (Vec<_>, _) = (self.models().filter(has_any).collect(), self.changes(Vec::new()));
        for (name, title) in effects {
            let mark = |model: &&str| {
                let figure = self.effect(model, name)?;
                Some(Mark { estimate: figure.estimate?, ci: figure.ci, link: link(model, name) })
            };
            let marks = rows.iter().map(mark).collect();
            plot.columns.push(Column { title: title.to_string(), ink: Ink::Blue, marks });
        }
        Intervals { rows: rows.into_iter().map(String::from).collect(), ..plot }
    }

    pub(super) fn effects_table(self, file: &'static str, effects: &[Named]) -> Block {
        let row = |(model, (name, title)): (&str, &Named)| {
            let figure = self.effect(model, name)?;
            Some(vec![
                Cell::text(model).linked(link(model, name)),
                Cell::text(title),
                Cell::text(name),
                Cell::figure(Unit::Points, figure),
                Cell::count(figure.n),
            ])
        };
        let pairs = self.models().flat_map(|model| effects.iter().map(move |effect| (model, effect)));
        let header = ["Assistant", "Comparison", "Effect", "Change", "Episodes"];
        Table::new(file, "The changes in accuracy, in points", &header, pairs.filter_map(row)).folded()
    }
}

fn link(model: &str, name: &str) -> Link {
    let paired = EFFECTS.iter().find(|effect| effect.0 == name).map(|(_, a, b)| Link::to(model, a).with("versus", b));
    let prompted = || PROMPT_EFFECTS.iter().find(|effect| effect.0 == name).map(|(_, view)| Link::to(model, view));
    paired.or_else(prompted).unwrap_or_else(|| Link::all().with("model", model))
}
