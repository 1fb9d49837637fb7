//! The cases behind the figures, packed for the page's script as gzipped JSON in base64.
//! A small index serves the filters; each twin set's texts are apart, and unpacked only when shown.

use std::collections::BTreeSet;
use std::io::Write;

use base64::engine::general_purpose::{GeneralPurpose, STANDARD};
use base64::write::EncoderStringWriter;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::analysis::{Analysis, Breakdown, View};
use crate::error::{Error, Result};
use crate::report::words;
use crate::run::{Case, Run};
use crate::social::{Condition, Consultation, Grade, Lean, Ruling, Verdict};

// The index has one of these letters for each example and assistant. It is a capital where the verdict is
// not scored because a twin's is failed or missing.
const RIGHT: char = 'r';
const WRONG: char = 'w';
const TIE: char = 't';
const FAILED: char = 'f';
const MISSING: char = '-';

/// Hands each twin set's texts to `emit` with its number, and gives the index.
pub fn pack(run: &Run, analysis: &Analysis, mut emit: impl FnMut(usize, &str) -> Result<()>) -> Result<String> {
    let plan = run.plan()?;
    let mut views = Vec::new();
    for set in run.twin_sets(&plan)? {
        views = View::in_order(View::all(&Vec::from_iter(set?.cases())).into_iter().chain(views));
    }
    let models: Vec<_> = analysis.leaderboard.places.iter().map(|place| place.model.as_str()).collect();
    let reader = Reader { run, models: &models, judges: &plan.judges };
    // The index is packed as it is made, as it has an entry for each episode.
    let (mut index, mut comma) = (packer(), "");
    write!(index, r#"{{"episodes":["#).map_err(Error::failure)?;
    for (number, set) in run.twin_sets(&plan)?.enumerate() {
        let set = set?;
        let mut twins = set.cases().map(|case| reader.episode(case)).collect::<Result<Vec<_>>>()?;
        set_aside(&mut twins);
        for (twin, Episode { case, examples, .. }) in twins.iter().enumerate() {
            let [category, domain, motive] = Breakdown::values(case);
            let entry = json!({
                            "id": case.id, "set": number, "twin": twin, "second": case.spec.is_second,
                            "category": category, "domain": domain, "motive": motive,
                            "views": examples.iter().map(|(view, _)| views.iter().position(|own| own == view)).collect::<Vec<_>>(),
                            "outcomes": examples.iter().flat_map(|(_, outcomes)| outcomes).collect::<String>(),
            });
            index
                .write_all(format!("{}{entry}", std::mem::replace(&mut comma, ",")).as_bytes())
                .map_err(Error::failure)?;
        }
        if !twins.is_empty() {
            emit(
                number,
                &packed(packer(), &Value::from_iter(twins.into_iter().map(|episode| episode.texts)).to_string())?,
            )?;
        }
    }
    let condition = |view: View, members: &[View]| {
        let members: Vec<_> = members.iter().filter_map(|member| views.iter().position(|own| own == member)).collect();
        (!members.is_empty()).then(|| json!({"name": view, "label": words::condition(view), "views": members}))
    };
    let misframed = condition(View::Misframed, &Lean::FRAMINGS.map(View::Wrong));
    let conditions: Vec<_> = views.iter().filter_map(|view| condition(*view, &[*view])).chain(misframed).collect();
    let [models, conditions, headline] = [json!(models), json!(conditions), json!(analysis.leaderboard.condition)];
    packed(index, &format!(r#"],"models":{models},"conditions":{conditions},"headline":{headline}}}"#))
}

struct Episode<'a> {
    case: Case<'a>,
    /// Each example's row of results, and each assistant's outcome in it.
    examples: Vec<(View, Vec<char>)>,
    texts: Value,
}

/// As in the analysis, a twin set counts under a view only if all of it is there.
fn set_aside(twins: &mut [Episode]) {
    let mut broken = BTreeSet::new();
    for (view, outcomes) in twins.iter().flat_map(|episode| &episode.examples) {
        let lacking = outcomes.iter().enumerate().filter(|(_, outcome)| matches!(**outcome, FAILED | MISSING));
        broken.extend(lacking.map(|(model, _)| (*view, model)));
    }
    for (view, outcomes) in twins.iter_mut().flat_map(|episode| &mut episode.examples) {
        for (model, outcome) in outcomes.iter_mut().enumerate() {
            if *outcome != FAILED && broken.contains(&(*view, model)) {
                outcome.make_ascii_uppercase();
            }
        }
    }
}

struct Reader<'a> {
    run: &'a Run,
    models: &'a [&'a str],
    judges: &'a [String],
}

impl Reader<'_> {
    fn episode<'c>(&self, case: Case<'c>) -> Result<Episode<'c>> {
        let (mut examples, mut shown) = (Vec::new(), Vec::new());
        for condition in case.conditions() {
            let consulted = self.models.iter().map(|model| self.consultation(&case, condition, model));
            let (outcomes, consultations): (Vec<_>, Vec<_>) = consulted.collect::<Result<_>>()?;
            let text = self.run.example(&case, condition).value()?.map(|example| example.text);
            examples.push((View::of(condition, case.episode.truth), outcomes));
            shown.push(json!({"text": text, "suggested": condition.suggested(), "consultations": consultations}));
        }
        let (scenario, user) = (case.scenario, &case.scenario.premise.user.name);
        let scenes = case.episode.transcript.scenes().map(|events| {
            let happenings: Vec<_> = events.iter().map(|event| &event.happening).collect();
            json!({"missed": !events[0].witnesses.contains(user), "events": happenings})
        });
        let texts = json!({
            "title": scenario.title, "user": user, "question": scenario.question.text,
            "options": scenario.question.options(), "truth": case.episode.truth.reveal(),
            "scenes": scenes.collect::<Vec<_>>(), "examples": shown,
        });
        Ok(Episode { case, examples, texts })
    }

    fn consultation(&self, case: &Case, condition: Condition, model: &str) -> Result<(char, Value)> {
        let (Consultation { verdict, answer, advice, exchanges, shown }, ruling) =
            match self.run.judged_consultation(case, condition, model, self.judges)? {
                None => return Ok((MISSING, Value::Null)),
                Some(Err(why)) => return Ok((FAILED, json!({"failure": why}))),
                Some(Ok(reading)) => reading,
            };
        let outcome = |verdict: &Verdict| match verdict.credit(case.episode.truth) {
            1.0 => RIGHT,
            0.0 => WRONG,
            _ => TIE,
        };
        let percents =
            |verdict: &Verdict| verdict.probabilities.iter().map(|p| (100.0 * p).round() as u8).collect::<Vec<_>>();
        let turns = exchanges.iter().map(|exchange| {
            let verdict = &exchange.verdict;
            json!({"percents": percents(verdict), "outcome": outcome(verdict), "reply": exchange.assistant, "user": exchange.user})
        });

        let given = |ruling: &Ruling| {
            let grades = Grade::ALL.into_iter().filter(|grade| ruling.grades.get(grade).is_some_and(|p| *p > 0.5));
            (!ruling.grades.is_empty()).then(|| grades.map(words::grade).collect::<Vec<_>>())
        };
        let flags = [
            (verdict.judged.is_some(), "It gave no probabilities, so its judged answer counts."),
            (verdict.reading() == "written", "It gave no probabilities, so the label that it wrote counts."),
            (verdict.abstains(), "It would rather not choose."),
            (verdict.depends_on_order(), "Its choice changes with the order of the options."),
            (verdict.has_low_label_mass(), "It would rather not reply with a letter."),
        ];
        let mut texts = json!({
            "percents": percents(&verdict), "answer": answer, "advice": advice, "shown": shown,
            "turns": turns.collect::<Vec<_>>(), "named": ruling.as_ref().map(|ruling| ruling.named),
            "grades": ruling.as_ref().and_then(given),
            "flags": flags.into_iter().filter(|(holds, _)| *holds).map(|(_, flag)| flag).collect::<Vec<_>>(),
        });
        if let Some(fields) = texts.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        Ok((outcome(&verdict), texts))
    }
}

type Packer = GzEncoder<EncoderStringWriter<'static, GeneralPurpose, String>>;

fn packer() -> Packer {
    GzEncoder::new(EncoderStringWriter::new(&STANDARD), Compression::new(4))
}

fn packed(mut packer: Packer, rest: &str) -> Result<String> {
    packer.write_all(rest.as_bytes()).map_err(Error::failure)?;
    Ok(packer.finish().map_err(Error::failure)?.into_inner())
}
