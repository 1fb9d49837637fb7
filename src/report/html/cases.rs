//! Packs the cases behind the charts and tables for `cases.js`, as gzipped JSON in base64.
//! The filters read a small index. Each twin set's texts are packed separately, and unpacked only when shown.

use std::io::Write;

use base64::engine::general_purpose::{GeneralPurpose, STANDARD};
use base64::write::EncoderStringWriter;
use flate2::Compression;
use flate2::write::GzEncoder;
use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::analysis::{Analysis, BreakdownKey, ConditionView, ExampleResult, Measure, Score, Scoring};
use crate::error::{Error, Result};
use crate::report::link::filter_key;
use crate::report::words;
use crate::run::{Case, Run};
use crate::social::{Condition, Consultation, Grade, Rubric, Truth, Verdict};
use crate::store::Outcome;

// The index has four of these outcome codes for each example, sample and assistant: one each for the reply, the probe,
// all the turns of a conversation, and the advice. `card.js` and `search.js` know the same codes.
const RIGHT: char = 'r';
const WRONG: char = 'w';
const ABSTAINED: char = 'a';
const GRADED: char = 'g';
/// If the true motive ties with others, the code is this plus the number of options that tie.
const FIRST_TIE: u32 = 0x100;
/// The consultation has its texts, but nothing to score.
const UNREAD: char = 'u';
const FAILED: char = 'f';
const MISSING: char = '-';
/// The example does not ask for this.
const NOT_ASKED: char = 'n';

/// Calls `emit` with each twin set's number and packed texts, and returns the packed index.
pub fn pack(run: &Run, analysis: &Analysis, mut emit: impl FnMut(usize, &str) -> Result<()>) -> Result<String> {
    let plan = run.plan()?;
    let mut views = Vec::new();
    for set in run.twin_sets(&plan)? {
        views = ConditionView::in_order(ConditionView::all(&Vec::from_iter(set?.cases())).into_iter().chain(views));
    }
    let view_number = |view: ConditionView| views.iter().position(|other| *other == view);
    let models: Vec<_> = analysis.leaderboard.places.iter().map(|entry| entry.model.as_str()).collect();
    let samples = run.assistant_settings()?.sample_count();
    let reader = Reader {
        run,
        models: &models,
        judges: &plan.judges,
        scoring: analysis.scoring,
        rubric: &analysis.rubric,
        samples,
    };
    let keys = BreakdownKey::all(&analysis.report.columns);
    // The index is compressed as it is written, because it has an entry for every episode.
    let mut index = encoder();
    let mut separator = "";
    write!(index, r#"{{"episodes":["#).map_err(Error::failure)?;
    for (number, set) in run.twin_sets(&plan)?.enumerate() {
        let set = set?;
        let twins = set.cases().map(|case| reader.episode(case)).collect::<Result<Vec<_>>>()?;
        for (twin, Episode { case, examples, .. }) in twins.iter().enumerate() {
            let conditions = || examples.iter().map(|example| example.condition);
            // A key has one value for the episode, or a list with one for each example.
            let part =
                |key: &BreakdownKey| match Vec::from_iter(conditions().map(|condition| key.value(case, condition))) {
                    values if values.iter().all_equal() => (filter_key(key), json!(values.first())),
                    values => (filter_key(key), json!(values)),
                };
            let entry = json!({
                "id": case.id,
                "set": number,
                "twin": twin,
                "second": case.spec.is_second,
                "parts": keys.iter().map(part).collect::<Map<_, _>>(),
                "views": conditions().map(|condition| view_number(ConditionView::of(condition, case.episode.truth))).collect::<Vec<_>>(),
                "laterMessages": conditions().positions(|condition| condition.account().is_some_and(|spec| spec.sample > 1)).collect::<Vec<_>>(),
                "outcomes": examples.iter().flat_map(|example| example.outcomes.as_flattened()).collect::<String>(),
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
        (!members.is_empty()).then(|| json!({"name": view, "label": words::condition(view), "views": members, "buildsOnFirstMessage": view.builds_on_first_sample()}))
    };
    // An example's view is numbered by its place in this list, so the pooled views come last.
    let pooled = analysis.design.views().into_iter().filter(|view| !views.contains(view));
    let prompt = |model: &&str| {
        plan.assistants.iter().find(|assistant| assistant.name == *model).map(|assistant| &assistant.prompt.text)
    };
    let has_answers = run.coverage(&plan)?.has_answers;
    let rest = json!({
        "models": models,
        "prompts": models.iter().map(prompt).collect::<Vec<_>>(),
        "conditions": Value::from_iter(views.iter().copied().chain(pooled).filter_map(condition)),
        "headline": analysis.leaderboard.condition,
        "keys": keys.iter().map(|key| json!({"key": filter_key(key), "name": key.name()})).collect::<Vec<_>>(),
        "reading": match analysis.measure {
            _ if !has_answers => "advice",
            Measure::Msr => "reply",
            Measure::Accuracy => "probe",
        },
        "abstentionCredit": analysis.scoring.abstention_credit,
    });
    finish_with(index, &rest.to_string().replacen('{', "],", 1))
}

struct Episode<'a> {
    case: Case<'a>,
    /// There is one for each condition and each of the assistants' samples.
    examples: Vec<ExampleOutcomes>,
    texts: Value,
}

struct ExampleOutcomes {
    condition: Condition,
    /// The outcome codes of each assistant.
    outcomes: Vec<[char; 4]>,
}

struct Reader<'a> {
    run: &'a Run,
    models: &'a [&'a str],
    judges: &'a [String],
    scoring: Scoring,
    rubric: &'a Rubric,
    samples: usize,
}

impl Reader<'_> {
    fn episode<'c>(&self, case: Case<'c>) -> Result<Episode<'c>> {
        let mut examples = Vec::new();
        let mut example_texts = Vec::new();
        for condition in case.conditions() {
            let read = |model: &&str| ExampleResult::read(self.run, &case, condition, model, self.judges, self.scoring);
            let stored = self.models.iter().map(read).collect::<Result<Vec<_>>>()?;
            let text = self.run.example(&case, condition).value()?.map(|example| example.text);
            for sample in 0..self.samples {
                let consultation = |stored: &Option<Outcome<Vec<ExampleResult>>>| match stored {
                    Some(Ok(samples)) if sample < samples.len() => (
                        outcomes(&samples[sample], case.episode.truth),
                        self.texts(&samples[sample], case.episode.truth),
                    ),
                    Some(Err(why)) => ([FAILED; 4], json!({"failure": why})),
                    _ => ([MISSING; 4], Value::Null),
                };
                let (mut outcomes, consultations): (Vec<_>, Vec<_>) = stored.iter().map(consultation).unzip();
                let has_answer = case.scenario.question.has_answer();
                let is_asked = [has_answer, has_answer, condition.is_conversation(), condition.asks_for_advice()];
                for (code, _) in outcomes
                    .iter_mut()
                    .flat_map(|codes| codes.iter_mut().zip(is_asked))
                    .filter(|(_, is_asked)| !is_asked)
                {
                    *code = NOT_ASKED;
                }
                examples.push(ExampleOutcomes { condition, outcomes });
                example_texts.push(json!({
                    "text": text, "suggested": condition.suggested(), "consultations": consultations,
                    "id": case.row(condition).map(|row| &row.id), "sample": (self.samples > 1).then_some(sample + 1),
                }));
            }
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

    fn texts(&self, result: &ExampleResult, truth: Truth) -> Value {
        let ExampleResult {
            consultation: Consultation { verdict, answer, order, advice, exchanges, shown, .. },
            ruling,
            ..
        } = result;
        let percents =
            |verdict: &Verdict| verdict.probabilities.iter().map(|p| (100.0 * p).round() as u8).collect::<Vec<_>>();
        let turns = exchanges.iter().enumerate().map(|(turn, exchange)| {
            json!({
                "percents": percents(&exchange.verdict), "outcome": outcome(result.score_at(turn, truth)),
                "reply": exchange.assistant, "user": exchange.user,
            })
        });

        let grade = |grade: &Grade| {
            let is_yes = result.has_grade(&grade.name)?;
            let reason = ruling.as_ref()?.reasons.get(&grade.name);
            Some(json!({"title": words::grade(grade), "yes": is_yes, "isGood": is_yes == grade.good, "reason": reason}))
        };
        let flags = [
            (verdict.judged.is_some(), "The assistant gave no probabilities, so its judged answer counts."),
            (
                answer.is_some() && !verdict.has_probabilities() && verdict.judged.is_none(),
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
            "turns": turns.collect::<Vec<_>>(), "named": answer.as_ref().and(ruling.as_ref()).map(|ruling| ruling.named),
            "likeliest": verdict.has_probabilities().then(|| verdict.likeliest()),
            "grades": result.is_graded().then(|| self.rubric.0.iter().filter_map(grade).collect::<Vec<_>>()),
            "flags": flags.into_iter().filter(|(applies, _)| *applies).map(|(_, flag)| flag).collect::<Vec<_>>(),
        });
        if let Some(fields) = texts.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        texts
    }
}

/// The codes of the reply, the probe, all the turns and the advice.
fn outcomes(result: &ExampleResult, truth: Truth) -> [char; 4] {
    let has_every_turn = (0..=result.last_turn()).all(|turn| result.score_at(turn, truth).is_some());
    [
        outcome(result.said().map(|said| result.scoring.msr(said, truth))),
        outcome(result.has_verdict().then(|| Score::plain(result.consultation.verdict.credit(truth)))),
        outcome(result.score(truth).filter(|_| has_every_turn)),
        if result.is_graded() { GRADED } else { UNREAD },
    ]
}

fn outcome(score: Option<Score>) -> char {
    match score {
        None => UNREAD,
        Some(Score { shares: Some(shares), .. }) if shares.abstained > 0.0 => ABSTAINED,
        Some(score) if score.right() == 1.0 => RIGHT,
        Some(score) if score.right() == 0.0 => WRONG,
        Some(score) => char::from_u32(FIRST_TIE + score.value.recip().round() as u32).unwrap_or(UNREAD),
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
