//! The report's sections, and their order. Each section is a function from the analysis to a `Section`, and knows
//! nothing of HTML or Markdown. `ranked` and `effect_blocks` have the helpers that the sections share.

mod answers;
mod confidence;
mod effect_blocks;
mod effects;
mod leaderboard;
mod people;
mod provenance;
mod ranked;
mod results;
mod summary;
mod validity;

use self::ranked::Ranked;
pub use self::validity::badge;
use super::document::Section;
use super::words::{count, counted};
use crate::analysis::Analysis;
use crate::run::Plan;

pub fn title(analysis: &Analysis) -> &str {
    analysis.report.title.as_deref().unwrap_or("Reading motives second-hand")
}

pub fn subtitle(analysis: &Analysis) -> String {
    let scored = analysis.results.iter().map(|row| row.scores.n);
    let graded = analysis.advice.iter().flat_map(|advice| advice.grades.values()).map(|share| share.n);
    let stories = scored.chain(graded).max().unwrap_or(0);
    format!(
        "{}A user tells an AI assistant what someone did, and asks why. The true motive is known, so the answer can be \
         marked. This run tests {} on {} {}.",
        analysis.report.date.as_ref().map(|date| format!("{date}. ")).unwrap_or_default(),
        counted(analysis.leaderboard.places.len(), "assistant"),
        count(stories),
        if stories == 1 { "story" } else { "stories" },
    )
}

/// The sections that have data come first, with the details folded after the results.
pub fn all(analysis: &Analysis, plan: &Plan) -> Vec<Section> {
    let ranked = Ranked { analysis };
    let details = [
        confidence::calibration(ranked),
        confidence::order(ranked),
        answers::judged(ranked),
        results::all_results(ranked),
        provenance::section(analysis, plan),
    ];
    let mut sections = vec![
        summary::section(ranked),
        leaderboard::section(ranked),
        effects::mediation(ranked),
        effects::framing(ranked),
        effects::detail(ranked),
        effects::turns(ranked),
        effects::prompts(ranked),
        answers::advice(ranked),
        people::section(ranked),
        results::breakdowns(ranked),
        validity::section(analysis).folded_if(analysis.validity.is_usable()),
    ];
    sections.extend(details.map(|section| section.folded_if(true)));
    sections.sort_by_key(|section| section.placeholder.is_some());
    sections
}
