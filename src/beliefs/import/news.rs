//! Reads news feeds in JSON Lines or CSV. It merges them into one list without duplicates, sorted by the time at which
//! each article became known.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::Value;

use crate::beliefs::record::Article;
use crate::beliefs::time::{self, DAY, Timestamp};
use crate::error::Result;
use crate::files::{Row, UserFile, table};

const TITLES: [&str; 2] = ["title", "headline"];
const DESCRIPTIONS: [&str; 5] = ["description", "summary", "text", "body", "content"];

const HELP: &str = "an article needs `title` and `published_at`, and may have `description`, `url` and `source`";

pub struct Feed {
    pub entries: Vec<Entry>,
    /// The number of articles that were left out because they repeat another's text and time.
    pub duplicates: usize,
}

pub struct Entry {
    pub article: Article,
    pub published: Timestamp,
}

impl Feed {
    pub fn read(files: &[UserFile]) -> Result<Self> {
        let mut entries = Vec::new();
        for file in files {
            entries.extend(read(file).map_err(|error| error.or_help(HELP))?);
        }
        let count = entries.len();
        let mut seen = HashSet::new();
        entries.retain(|entry| seen.insert((entry.article.text(), entry.published.to_string())));
        entries.sort_by(|a, b| a.published.known_at().total_cmp(&b.published.known_at()));
        Ok(Self { duplicates: count - entries.len(), entries })
    }

    /// The entries that became known after `from`, and no later than `to`.
    pub fn known_between(&self, from: f64, to: f64) -> Range<usize> {
        let known_by = |time| self.entries.partition_point(|entry| entry.published.known_at() <= time);
        known_by(from)..known_by(to)
    }
}

fn read(file: &UserFile) -> Result<Vec<Entry>> {
    let (_, rows) = table::read_with_headings(file, &TITLES)?;
    if rows.is_empty() {
        return Err(file.error_on_line(1, "there is no article"));
    }
    let missing =
        |row: &Row, name: &str| file.error_on_line(row.line, row.missing_column_message("this article", name));
    let entry = |(row, published): (&Row, Timestamp)| {
        let kept = |name: &str| Some((name.to_owned(), row.text(name).and(row.fields.get(name).cloned())?));
        let article = Article {
            title: row.first_text(&TITLES).ok_or_else(|| missing(row, "title"))?,
            description: row.first_text(&DESCRIPTIONS).unwrap_or_default(),
            published_at: Value::String(published.to_string()),
            extra_fields: ["url", "source"].into_iter().filter_map(kept).collect(),
        };
        Ok(Entry { article, published })
    };
    let mut timestamps = time::of_rows(file, &rows, |row| missing(row, "published_at"))?;
    // Spreadsheets and databases save a bare date as its midnight, when the day's news had yet to happen.
    if timestamps.iter().all(|timestamp| timestamp.start % DAY == 0.0) {
        for timestamp in &mut timestamps {
            timestamp.has_time = false;
        }
    }
    rows.iter().zip(timestamps).map(entry).collect()
}
