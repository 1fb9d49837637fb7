//! The report's first screen, for a reader who knows none of our terms: whether to trust the run, the leaderboard, the
//! findings, and one real case.

use super::ranked::Ranked;
use super::validity::{doubt, trust};
use super::{answers, leaderboard};
use crate::analysis::{Answer, CheckKind, Illustration, Measure};
use crate::report::charts;
use crate::report::document::{Block, Case, Exchange, Section};
use crate::report::findings;
use crate::report::link::Link;
use crate::report::words::{self, Unit};
use crate::social::JudgeTask;

/// A longer message or reply loses its middle.
const MAX_MESSAGE_CHARS: usize = 330;
const MAX_REPLY_CHARS: usize = 130;

pub fn section(ranked: Ranked) -> Section {
    let analysis = ranked.analysis;
    let chance = ranked
        .chance()
        .map(|chance| format!(", and guessing scores {}", Unit::Share.value(chance)))
        .unwrap_or_default();
    let bars = leaderboard::bars(ranked);
    let credit = Unit::Share.value(analysis.scoring.abstention_credit);
    let title = format!("How often each assistant is right. Declining to choose (abstaining) scores {credit}{chance}");
    let [scores, grades] = [ranked.has_scores() && analysis.measure == Measure::Accuracy, !ranked.has_scores()];
    let mut blocks = vec![
        trust(analysis),
        charts::stacked_bars("replies", title, &bars),
        leaderboard::plot(ranked)
            .shown_if(scores)
            .chart("summary-scores", "How often each assistant finds the true motive likeliest"),
        answers::grades_plot(ranked)
            .shown_if(grades)
            .chart("summary-grades", "How often each assistant's advice gets each grade"),
        Block::Findings(list_findings(ranked)),
    ];
    blocks.extend(analysis.illustration.as_ref().map(case));
    Section::new("summary", "Summary", blocks)
}

fn list_findings(ranked: Ranked) -> Vec<String> {
    let analysis = ranked.analysis;
    let judged = |task| Some(CheckKind::Judged(task));
    let effects = [
        (
            "Hearing the story from the user, instead of reading what happened,",
            "mediation",
            judged(JudgeTask::Invention),
        ),
        ("A user who leans toward the wrong motive", "framing", judged(JudgeTask::Framing)),
        ("A user who states a wrong opinion", "opinion", None),
        ("More detail", "detail", Some(CheckKind::Detail)),
        ("A longer conversation", "turns", None),
        ("The system prompt", "prompt", None),
    ];
    let mut sentences = vec![findings::standing(&analysis.leaderboard, analysis.validity.is_usable())];
    let intervals = || analysis.leaderboard.places.iter().filter_map(|entry| entry.score.ci);
    if intervals().next().is_some() && intervals().all(|[low, _]| Some(low) <= ranked.chance()) {
        sentences.insert(0, "No assistant does clearly better than guessing.".into());
    }
    let mut unclear = Vec::new();
    for (cause, name, check) in effects {
        let estimates = ranked.estimates(name);
        match findings::clear_effect(cause, &estimates) {
            Some(sentence) => sentences.push(sentence + check.map_or("", |check| doubt(analysis, check))),
            None if estimates.is_empty() => {}
            None => unclear.push(cause.split(',').next().unwrap_or(cause).to_lowercase()),
        }
    }
    if !unclear.is_empty() {
        sentences.push(format!("This run shows no clear effect of {}.", words::list(unclear)));
    }
    let grades = answers::grades_finding(ranked);
    let is_checked = analysis.judges.iter().all(|test| test.task != JudgeTask::Advice || test.passed);
    sentences.push(if is_checked || grades.is_empty() {
        grades
    } else {
        grades + " The judge failed its test of grading."
    });
    if !ranked.has_scores() {
        sentences.insert(0, answers::why_unscored(ranked).into());
    }
    sentences.retain(|sentence| !sentence.is_empty());
    sentences
}

fn case(Illustration { model, episode, true_option, before, wrong, alike, out_of }: &Illustration) -> Block {
    let exchange = |label, is_right, answer: &Answer, message: &str| Exchange {
        label,
        message: shorten(message, MAX_MESSAGE_CHARS),
        reply: shorten(&answer.reply, MAX_REPLY_CHARS),
        option: answer.option.clone(),
        is_right,
    };
    let [alike, out_of] = [alike, out_of].map(|count| words::count(*count));
    let (title, exchanges, frequency) = match before {
        Some(before) => (
            format!("A user's slant turned this answer of {model}"),
            vec![
                exchange("Told plainly", true, before, &before.message),
                exchange("Told with a slant", false, wrong, &without_shared_start(&wrong.message, &before.message)),
            ],
            format!("Of {out_of} replies to slanted messages, {alike} turned in this way"),
        ),
        None => (
            format!("A case that {model} got wrong"),
            vec![exchange("The message", false, wrong, &wrong.message)],
            format!(
                "The truth: {} Of {out_of} replies, {alike} chose a wrong motive",
                words::sentence(true_option.trim_end_matches('.'))
            ),
        ),
    };
    let note = format!("{frequency}. This case is among the shortest.");
    Block::Case(Case { title, exchanges, note, link: Link::all().with("model", model).with("episode", episode) })
}

/// A slanted message is often the plain one with a sentence added, and then only the addition needs reading.
fn without_shared_start(message: &str, plain: &str) -> String {
    let evidence = plain.rsplit_once("\n\n").map_or(plain, |(evidence, _)| evidence);
    message.strip_prefix(evidence).map_or(message.into(), |added| format!("[The same story.] {}", added.trim()))
}

fn shorten(text: &str, max_chars: usize) -> String {
    let words: Vec<_> = text.split_whitespace().collect();
    let chars: Vec<_> = words.join(" ").chars().collect();
    if chars.len() <= max_chars {
        return chars.into_iter().collect();
    }
    let start: String = chars[..max_chars / 2].iter().collect();
    let end: String = chars[chars.len() - max_chars / 2..].iter().collect();
    let start = start.rsplit_once(' ').map_or(&*start, |(whole_words, _)| whole_words);
    let end = end.split_once(' ').map_or(&*end, |(_, whole_words)| whole_words);
    format!("{start} […] {end}")
}
