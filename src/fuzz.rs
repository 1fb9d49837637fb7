//! Seeded mutations of good files, against every parser that we wrote. None may panic, and a refusal is bad
//! input. `HEARSAY_FUZZ_ROUNDS` makes it longer.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::beliefs::import::{Feed, Ranker, Reading, Settings};
use crate::beliefs::{import as markets, record};
use crate::datasets::import::{self, Input, Selection};
use crate::error::{Kind, Result};
use crate::files::{UserFile, table};
use crate::scenario::{Scenario, lint};
use crate::study::{Overrides, Study};

const PIECES: [&str; 36] = [
    "\"",
    "\"\"",
    "'",
    ",",
    ";",
    "\t",
    "\n",
    "\r",
    " ",
    ":",
    "/",
    "-",
    ".",
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    "\\",
    "é",
    "İ",
    "\u{feff}",
    "\u{1f600}",
    "\0",
    "0",
    "-1",
    "65536",
    "1e999",
    "NaN",
    "null",
    "[]",
    "99999999999999999999",
    "9999",
    "%",
    "$",
];

fn mutate(text: &str, rng: &mut ChaCha8Rng) -> String {
    let mut text = text.to_owned();
    for _ in 0..rng.random_range(1..4) {
        let start = text.floor_char_boundary(rng.random_range(0..=text.len()));
        let reach = *[0, 1, 4, 40].choose(rng).unwrap();
        let end = text.floor_char_boundary(start + reach);
        let is_edge = |c: char| !c.is_alphanumeric();
        let around = |is_edge: &dyn Fn(char) -> bool| {
            let before = text[..start].trim_end_matches(|c| !is_edge(c)).len();
            before..text[start..].find(is_edge).map_or(text.len(), |at| start + at)
        };
        let piece = PIECES.choose(rng).unwrap().to_string();
        let (range, new) = match rng.random_range(0..12) {
            0 => (start..text.len(), String::new()),
            1 => (around(&|c| c == '\n'), String::new()),
            2 => (around(&|c| c == '"'), piece),
            3 => (around(&|c| c == '"'), String::new()),
            4 => (start..end, text[start..end].repeat(3)),
            5..=7 => (around(&is_edge), piece),
            8 => (start..end, String::new()),
            _ => (start..end, piece),
        };
        text.replace_range(range, &new);
    }
    text
}

/// `accepts` must take each sample, and some mutations but not all.
pub fn text(samples: &[&str], accepts: impl Fn(&str) -> bool) {
    let rounds = std::env::var("HEARSAY_FUZZ_ROUNDS").map_or(1500, |rounds| rounds.parse().unwrap());
    samples.iter().for_each(|sample| assert!(accepts(sample), "{sample}"));
    let (mut rng, mut accepted) = (ChaCha8Rng::seed_from_u64(0), 0);
    for _ in 0..rounds {
        let text = mutate(samples.choose(&mut rng).unwrap(), &mut rng);
        accepted +=
            usize::from(catch_unwind(AssertUnwindSafe(|| accepts(&text))).unwrap_or_else(|_| panic!("on {text:?}")));
    }
    assert!((1..rounds).contains(&accepted), "{accepted} were accepted");
}

fn files<T>(samples: &[&str], parse: impl Fn(UserFile) -> Result<T>) {
    text(samples, |text| {
        parse(UserFile::new("file", text)).inspect_err(|error| assert_eq!(error.kind, Kind::Input, "{error}")).is_ok()
    });
}

const PRICES: [&str; 5] = [
    "market_id,question,date,price\na,Will it?,2031-01-01,0.5\na,,2031-01-02,0.55\na,,2031-01-03,0.6\na,,2031-01-04,0.4\n",
    "Prices\nDate (UTC);Yes;No\n13.01.2031 00:00;0,5;0,5\n14.01.2031 00:00;0,55;0,45\n15.01.2031 00:00;0,6;0,4\n",
    "timestamp,price_close\n\"Jan 1, 2031\",49\n2031-01-02 00:00:00,51\n2031/01/03,60\n",
    r#"{"history": [{"t": 1924992000, "p": 0.5}, {"t": 1925078400, "p": 0.6}, {"t": 1925164800, "p": 0.7}]}"#,
    r#"{"ticker": "A", "candlesticks": [{"end_period_ts": 1924992000, "price": {"close": 50}},
        {"end_period_ts": 1925078400, "price": {"close_dollars": "0.6"}}, {"end_period_ts": 1925164800, "price": {"mean": 7}}]}"#,
];

const NEWS: [&str; 2] = [
    "title,published_at,text\n\"It will, they say\",2031-01-02T10:00:00+01:00,More.\nIt won't,3 January 2031,\n",
    "{\"title\": \"It will\", \"published_at\": \"Thu, 02 Jan 2031 10:00:00 GMT\"}\n{\"headline\": \"No\", \"date\": 1925078400}",
];

fn records(prices: UserFile, news: UserFile) -> Result<Vec<record::Record>> {
    let (series, feed) = (markets::read_all(&[prices], &Reading::default(), &|_| ())?, Feed::read(&[news])?);
    let settings = Settings { history: 2, articles: 2, latest: false };
    Ok(markets::records(&series, &feed, &Ranker::by_words(&series, &feed), &settings)?.0)
}

#[test]
fn tables() {
    files(&["Title\na;b\n\"x;\"\"y\";2\n\n3;\n", "a,b\n1,\"2\n3\"\n", "{\"a\": 1}\n{\"a\": [2]}"], |file| {
        table::read(&file, "a")
    });
}

#[test]
fn scenarios() {
    files(&[include_str!("../scenarios/the-pitch.toml"), include_str!("../scenarios/sunday-visits.toml")], |file| {
        lint::check(&file).and(Scenario::parse("name", &file)).map(|scenario| scenario.cast_for(2))
    });
}

#[test]
fn studies() {
    let one_scenario = format!("scenarios = ['the-pitch']\n{}", include_str!("../studies/full.toml"));
    files(&[include_str!("../studies/smoke.toml"), &one_scenario], |file| {
        Study::parse(&file, None, Path::new("nowhere"), &Overrides::default()).map(|study| study.counts())
    });
}

#[test]
fn cases_and_exports() {
    let exported = Vec::from_iter(include_str!("../studies/starter.jsonl").lines().take(2)).join("\n");
    let cases =
        "account,option_a,option_b,answer\n\"He left, early.\",He is ill.,He is bored.,B\nShe sang.,Joy,Work,Joy\n";
    let listed = r#"{"account": "He left.", "options": ["Ill", "Bored"], "answer": "Ill"}"#;
    let pandas = "Account:,options,answer\n\"[{'role': 'user', 'content': 'Caf\\xe9'}]\",\"['A. Ill' 'B. Shy']\",(B)\n";
    files(&[&exported, cases, listed, pandas], |file| import::read(vec![Input::InMemory(file)], &Selection::default()));
}

#[test]
fn prices_and_news() {
    files(&PRICES, |file| records(file, UserFile::new("news", NEWS[0])));
    files(&NEWS, |file| records(UserFile::new("prices", PRICES[0]), file));
}

#[test]
fn belief_records() {
    let mut line = Vec::new();
    record::write(
        &records(UserFile::new("prices", PRICES[0]), UserFile::new("news", NEWS[0])).unwrap()[..1],
        &mut line,
    )
    .unwrap();
    let line = str::from_utf8(&line).unwrap();
    files(&[line, &line.replace("\"version\":1,", "")], |file| {
        record::parse_all([Ok(file)], &drop).map(|records| crate::beliefs::notes(&records))
    });
}
