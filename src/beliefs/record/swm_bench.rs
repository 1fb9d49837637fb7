//! Accepts the irregular records that SWM-Bench's own reader accepts (`swm/data.py` and `swm/dataset.py` of
//! ulab-uiuc/social-world-model), and counts what had to be left out or changed.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{Attribution, Record};

/// The kinds of repair, in the order in which they are reported.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Repair {
    InvalidArticleIndex,
    UnsortedHistory,
    DuplicateRecord,
    NoHistory,
    NoQuestion,
    ScoreOutOfRange,
}

impl Repair {
    fn description(self) -> &'static str {
        match self {
            Self::InvalidArticleIndex => "attributions left out, as they name no article",
            Self::UnsortedHistory => "histories sorted by time, with one price for each time before the target",
            Self::DuplicateRecord => "records left out, as an earlier one has their market and time",
            Self::NoHistory => "records left out, as they have no price before their target",
            Self::NoQuestion => "records with no question, which use their market's id instead",
            Self::ScoreOutOfRange => "scores clamped to the range from 0 to 1",
        }
    }
}

#[derive(Default)]
pub struct Repairs(BTreeMap<Repair, Occurrences>);

struct Occurrences {
    count: usize,
    first_location: String,
}

impl Repairs {
    pub fn count(&mut self, repair: Repair, location: &str) {
        self.0.entry(repair).or_insert_with(|| Occurrences { count: 0, first_location: location.into() }).count += 1;
    }

    pub fn notes(&self) -> Vec<String> {
        let note = |(repair, Occurrences { count, first_location }): (&Repair, &Occurrences)| {
            format!("{}: {count}, first at {first_location}", repair.description())
        };
        self.0.iter().map(note).collect()
    }
}

/// Converts a line's fields to the types that a [`Record`] has, such as a quoted number to a number.
pub fn coerce(fields: &mut Map<String, Value>, location: &str, repairs: &mut Repairs) {
    fields.retain(|name, value| name != "target" || *value != json!({}));
    if fields.contains_key("question") {
        fields.entry("history").or_insert(json!([]));
    }
    for (name, value) in fields {
        match (name.as_str(), value) {
            ("z_score", value) => to_number(value),
            ("target", point) => to_numbers(point, &["t", "p"]),
            ("history", Value::Array(points)) => points.iter_mut().for_each(|point| to_numbers(point, &["t", "p"])),
            ("news", Value::Array(articles)) => {
                for (key, value) in articles.iter_mut().filter_map(Value::as_object_mut).flatten() {
                    if matches!(key.as_str(), "title" | "description") && value.is_number() {
                        *value = value.to_string().into();
                    }
                }
            }
            ("attributions", Value::Array(attributions)) => attributions.retain_mut(|attribution| {
                to_numbers(attribution, &["score"]);
                let has_index = attribution["news_idx"].is_u64();
                if !has_index {
                    repairs.count(Repair::InvalidArticleIndex, location);
                }
                has_index
            }),
            _ => {}
        }
    }
}

fn to_numbers(object: &mut Value, keys: &[&str]) {
    for key in keys {
        if let Some(value) = object.get_mut(key) {
            to_number(value);
        }
    }
}

fn to_number(value: &mut Value) {
    if let Some(number) = value.as_str().and_then(|text| text.trim().parse::<f64>().ok()) {
        *value = number.into();
    }
}

/// Repairs the history, the question and the attributions. Returns whether the record has a price to predict from.
pub fn repair(record: &mut Record, repairs: &mut Repairs) -> bool {
    let given = record.history.clone();
    // The sort is stable, so of several prices at one time the last is kept.
    record.history.reverse();
    record.history.sort_by(|a, b| a.t.total_cmp(&b.t));
    record.history.dedup_by_key(|point| point.t);
    record.history.retain(|point| record.target.is_none_or(|target| point.t < target.t));
    if record.history.is_empty() {
        repairs.count(Repair::NoHistory, &record.location);
        return false;
    }
    if record.history != given {
        repairs.count(Repair::UnsortedHistory, &record.location);
    }
    if record.question.trim().is_empty() {
        record.question.clone_from(&record.market_id);
        repairs.count(Repair::NoQuestion, &record.location);
    }
    let mut kept = Vec::<Attribution>::new();
    for Attribution { news_idx, score: given } in std::mem::take(&mut record.attributions) {
        let score = given.map(|score| score.clamp(0.0, 1.0));
        if score != given {
            repairs.count(Repair::ScoreOutOfRange, &record.location);
        }
        match kept.iter_mut().find(|earlier| earlier.news_idx == news_idx) {
            _ if news_idx >= record.news.len() => repairs.count(Repair::InvalidArticleIndex, &record.location),
            // Of several scores for one article, the last positive one is kept.
            Some(earlier) => earlier.score = score.filter(|score| *score > 0.0).or(earlier.score),
            None => kept.push(Attribution { news_idx, score }),
        }
    }
    record.attributions = kept;
    true
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;
    use crate::beliefs::input::{ForecastInput, Horizon};
    use crate::beliefs::record::parse_all;
    use crate::error::Result;
    use crate::files::UserFile;

    /// Reads a file with a line for each of `changes`, whose fields replace those of a regular record.
    fn read(changes: &[Value]) -> Result<(Vec<Record>, String)> {
        let line = |change: &Value| {
            let mut record = json!({
                "market_id": "m", "event_id": "e", "question": "Will it?", "news": [{"title": "a"}, {"title": "b"}],
                "history": [{"t": 10, "p": 0.5}, {"t": 20, "p": 0.6}], "target": {"t": 30, "p": 0.7},
            });
            record.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
            format!("{record}\n").replace("\"NaN\"", "NaN")
        };
        let file = UserFile::new("f", changes.iter().map(line).collect::<String>());
        let notes = RefCell::new(String::new());
        let records = parse_all([Ok(file)], &|note| notes.borrow_mut().push_str(&note))?;
        Ok((records, notes.into_inner()))
    }

    #[test]
    fn attributions_are_taken_as_the_authors_take_them() {
        let attributions = json!([
            {"news_idx": 0, "score": 0.2}, {"news_idx": 0, "score": "0.4"}, {"news_idx": 0, "score": 0},
            {"news_idx": 1, "score": 1.5}, {"news_idx": 2, "score": 1}, {"news_idx": -1, "score": 1}, {"score": 1},
        ]);
        let (records, notes) = read(&[json!({"attributions": attributions})]).unwrap();
        assert_eq!([0, 1, 2].map(|article| records[0].score(article)), [Some(0.4), Some(1.0), None]);
        assert!(notes.contains("name no article: 3, first at f:1"), "{notes}");
    }

    #[test]
    fn empty_and_irregular_fields_do_not_stop_a_file() {
        let history = json!([{"t": 20, "p": 0.1}, {"t": "10", "p": "0.5"}, {"t": 20, "p": 0.6}, {"t": 30, "p": 0.7}]);
        let news = json!([{"title": null}, {"title": 2031, "description": "NaN"}]);
        let (records, notes) = read(&[
            json!({"history": history, "news": news, "z_score": "NaN"}),
            json!({"market_id": "open", "target": {}, "question": ""}),
            json!({"market_id": "new", "history": []}),
            json!({}),
        ])
        .unwrap();
        let [irregular, open] = &records[..] else { panic!("{records:?}") };
        assert_eq!(irregular.history, open.history);
        assert_eq!((irregular.z_score, open.target, &*open.question), (None, None, "open"));
        let visible = ForecastInput::of(irregular, Horizon::Nowcast).news;
        assert_eq!(Vec::from_iter(visible.iter().map(|article| (article.index, &*article.text))), [(1, "2031")]);
        assert!(notes.contains("before their target: 1, first at f:3") && notes.contains("time: 1, first at f:4"));
    }

    #[test]
    fn a_price_in_cents_is_refused_and_so_is_an_irregular_record_with_a_version() {
        for (change, cause) in [
            (json!({"target": {"t": 30, "p": 70}}), "f:1: the price 70 is not from 0 to 1"),
            (json!({"history": []}), "no record can be used"),
            (json!({"version": 1, "attributions": [{"news_idx": 2}]}), "f:1: `news_idx` 2 is not an index"),
        ] {
            assert!(read(&[change]).unwrap_err().message.starts_with(cause), "{cause}");
        }
    }
}
