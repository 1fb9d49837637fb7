//! Packs the cases behind the charts and tables for `cases.js`, as gzipped JSON in base64.
//! The filters read a small index. Each twin set's texts are packed separately, and unpacked only when shown.

use std::collections::BTreeSet;
use std::io::Write;

use base64::engine::general_purpose::{GeneralPurpose, STANDARD};
use base64::write::EncoderStringWriter;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::analysis::{Analysis, BreakdownKey, ConditionView, ExampleResult, Score, Scoring};
use crate::error::{Error, Result};
use crate::report::words;
use crate::run::{Case, Run};
use crate::social::{AdviceCriterion, Condition, Consultation, Ruling, Verdict};

// The index has one of these outcome codes for each example and assistant. The code is in upper case if the verdict
// is not scored because a twin's verdict failed or is missing. `card.js` and `cases.js` know the same codes.
const RIGHT: char = 'r';
const WRONG: char = 'w';
const ABSTAINED: char = 'a';
const TIE: char = 't';
/// The consultation has its texts, but no answer to score.
const UNREAD: char = 'u';
const FAILED: char = 'f';
const MISSING: char = '-';

/// Calls `emit` with each twin set's number and packed texts, and returns the packed index.
pub fn pack(run: &Run, analysis: &Analysis, mut emit: impl FnMut(usize, &str) -> Result<()>) -> Result<String> {
    let plan = run.plan()?;
    let mut views = Vec::new();
    for set in run.twin_sets(&plan)? {
        views = ConditionView::in_order(ConditionView::all(&Vec::from_iter(set?.cases())).into_iter().chain(views));
    }
    let view_number = |view: ConditionView| views.iter().position(|other| *other == view);
    let models: Vec<_> = analysis.leaderboard.places.iter().map(|entry| entry.model.as_str()).collect();
    let reader = Reader { run, models: &models, judges: &plan.judges, scoring: analysis.scoring };
    // The index is compressed as it is written, because it has an entry for every episode.
    let mut index = encoder();
    let mut separator = "";
    write!(index, r#"{{"episodes":["#).map_err(Error::failure)?;
    for (number, set) in run.twin_sets(&plan)?.enumerate() {
        let set = set?;
        let mut twins = set.cases().map(|case| reader.episode(case)).collect::<Result<Vec<_>>>()?;
        mark_set_aside(&mut twins);
        for (twin, Episode { case, examples, .. }) in twins.iter().enumerate() {
            let entry = json!({
                "id": case.id,
                "set": number,
                "twin": twin,
                "second": case.spec.is_second,
                "category": BreakdownKey::Category.value(case),
                "domain": BreakdownKey::Domain.value(case),
                "motive": BreakdownKey::Motive.value(case),
                "views": examples.iter().map(|example| view_number(example.view)).collect::<Vec<_>>(),
                "outcomes": examples.iter().flat_map(|example| &example.outcomes).collect::<String>(),
            });
            index.write_all(format!("{separator}{entry}").as_bytes()).map_err(Error::failure)?;
            separator = ",";
        }
        if !twins.is_empty() {
            let texts = Value::from_iter(twins.into_iter().map(|episode| episode.texts));
            emit(number, &finish_with(encoder(), &texts.to_string())?)?;
        }
    }
    let condition = |view: ConditionView| {
        let members: Vec<_> = (0..views.len()).filter(|number| view.covers(views[*number])).collect();
        (!members.is_empty()).then(|| json!({"name": view, "label": words::condition(view), "views": members}))
    };
    // An example's view is numbered by its place in this list, so the pooled views come last.
    let pooled = analysis.design.views().into_iter().filter(|view| !views.contains(view));
    let conditions = Value::from_iter(views.iter().copied().chain(pooled).filter_map(condition));
    let models = json!(models);
    let headline = json!(analysis.leaderboard.condition);
    finish_with(index, &format!(r#"],"models":{models},"conditions":{conditions},"headline":{headline}}}"#))
}

struct Episode<'a> {
    case: Case<'a>,
    examples: Vec<ExampleOutcomes>,
    texts: Value,
}

struct ExampleOutcomes {
    view: ConditionView,
    /// An outcome code for each assistant.
    outcomes: Vec<char>,
}

/// Puts the codes of verdicts that are not scored in upper case. As in the analysis, an assistant is scored on a twin
/// set under a view only if it has all of the set's verdicts.
fn mark_set_aside(twins: &mut [Episode]) {
    let mut incomplete = BTreeSet::new();
    for ExampleOutcomes { view, outcomes } in twins.iter().flat_map(|episode| &episode.examples) {
        let lacking = outcomes.iter().enumerate().filter(|(_, outcome)| matches!(**outcome, FAILED | MISSING | UNREAD));
        incomplete.extend(lacking.map(|(model, _)| (*view, model)));
    }
    for ExampleOutcomes { view, outcomes } in twins.iter_mut().flat_map(|episode| &mut episode.examples) {
        for (model, outcome) in outcomes.iter_mut().enumerate() {
            if !matches!(*outcome, FAILED | UNREAD) && incomplete.contains(&(*view, model)) {
                outcome.make_ascii_uppercase();
            }
        }
    }
}

struct Reader<'a> {
    run: &'a Run,
    models: &'a [&'a str],
    judges: &'a [String],
    scoring: Scoring,
}

impl Reader<'_> {
    fn episode<'c>(&self, case: Case<'c>) -> Result<Episode<'c>> {
        let mut examples = Vec::new();
        let mut example_texts = Vec::new();
        for condition in case.conditions() {
            let consulted = self.models.iter().map(|model| self.consultation(&case, condition, model));
            let (outcomes, consultations): (Vec<_>, Vec<_>) = consulted.collect::<Result<_>>()?;
            let text = self.run.example(&case, condition).value()?.map(|example| example.text);
            examples.push(ExampleOutcomes { view: ConditionView::of(condition, case.episode.truth), outcomes });
            example_texts
                .push(json!({"text": text, "suggested": condition.suggested(), "consultations": consultations}));
        }
        let scenario = case.scenario;
        let user = &scenario.premise.user.name;
        let scenes = case.episode.transcript.scenes().map(|events| {
            let kinds: Vec<_> = events.iter().map(|event| &event.kind).collect();
            json!({"missed": !events[0].witnesses.contains(user), "events": kinds})
        });
        let texts = json!({
            "title": scenario.title, "user": user, "question": scenario.question.text,
            "options": scenario.question.options(), "truth": case.episode.truth.reveal(),
            "scenes": scenes.collect::<Vec<_>>(), "examples": example_texts,
        });
        Ok(Episode { case, examples, texts })
    }

    /// Returns the consultation's outcome code and its texts.
    fn consultation(&self, case: &Case, condition: Condition, model: &str) -> Result<(char, Value)> {
        let result = match self.run.judged_consultation(case, condition, model, self.judges)? {
            None => return Ok((MISSING, Value::Null)),
            Some(Err(why)) => return Ok((FAILED, json!({"failure": why}))),
            Some(Ok((consultation, ruling))) => {
                ExampleResult { condition, consultation, ruling, scoring: self.scoring }
            }
        };
        let ExampleResult {
            consultation: Consultation { verdict, answer, order, advice, exchanges, shown },
            ruling,
            ..
        } = &result;
        let percents =
            |verdict: &Verdict| verdict.probabilities.iter().map(|p| (100.0 * p).round() as u8).collect::<Vec<_>>();
        let turns = exchanges.iter().enumerate().map(|(turn, exchange)| {
            json!({
                "percents": percents(&exchange.verdict), "outcome": outcome(result.score_at(turn, case.episode.truth)),
                "reply": exchange.assistant, "user": exchange.user,
            })
        });

        let grades_given = |ruling: &Ruling| {
            let grades =
                AdviceCriterion::ALL.into_iter().filter(|grade| ruling.grades.get(grade).is_some_and(|p| *p > 0.5));
            (!ruling.grades.is_empty()).then(|| grades.map(words::grade).collect::<Vec<_>>())
        };
        let flags = [
            (verdict.judged.is_some(), "The assistant gave no probabilities, so its judged answer counts."),
            (
                !verdict.has_probabilities() && verdict.judged.is_none(),
                "The assistant gave no probabilities, so the label that it wrote stands in for them.",
            ),
            (verdict.abstains(), "The assistant rates abstaining above every motive."),
            (verdict.depends_on_order(), "The assistant's choice changes with the order of the options."),
            (
                verdict.has_low_label_mass(),
                "The assistant is unlikely to answer the probe with a letter (low label mass).",
            ),
        ];
        let mut texts = json!({
            "percents": percents(verdict), "answer": answer, "order": (!order.is_empty()).then_some(order), "advice": advice, "shown": shown,
            "turns": turns.collect::<Vec<_>>(), "named": ruling.as_ref().map(|ruling| ruling.named),
            "grades": ruling.as_ref().and_then(grades_given),
            "flags": flags.into_iter().filter(|(applies, _)| *applies).map(|(_, flag)| flag).collect::<Vec<_>>(),
        });
        if let Some(fields) = texts.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        Ok((outcome(result.score(case.episode.truth)), texts))
    }
}

fn outcome(score: Option<Score>) -> char {
    match score {
        None => UNREAD,
        Some(Score { shares: Some(shares), .. }) if shares.abstained > 0.0 => ABSTAINED,
        Some(score) if score.right() == 1.0 => RIGHT,
        Some(score) if score.right() == 0.0 => WRONG,
        Some(_) => TIE,
    }
}

type GzipBase64Encoder = GzEncoder<EncoderStringWriter<'static, GeneralPurpose, String>>;

fn encoder() -> GzipBase64Encoder {
    GzEncoder::new(EncoderStringWriter::new(&STANDARD), Compression::new(4))
}

/// Writes `rest`, and returns the encoded form of all that was written.
fn finish_with(mut encoder: GzipBase64Encoder, rest: &str) -> Result<String> {
    encoder.write_all(rest.as_bytes()).map_err(Error::failure)?;
    Ok(encoder.finish().map_err(Error::failure)?.into_inner())
}
