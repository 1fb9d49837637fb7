//! What comes before and after every parser: the decoding of a file's bytes, and the error that quotes a line.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::config;
use crate::files::UserFile;

/// Runs of characters that differ in their bytes and their width on a terminal, long enough for lines to be cut.
fn awkward_text() -> impl Strategy<Value = String> {
    let characters = &["a", " ", "\n", "\t", "\x1b", "é", "語", "\u{1f600}", "\u{301}", "\u{200d}", "\u{202e}"][..];
    let run = (select(characters), select(&[1, 2, 30, 200][..])).prop_map(|(character, count)| character.repeat(count));
    vec(run, 0..8).prop_map(|runs| runs.concat())
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn bytes_are_decoded_with_no_loss_or_refused_with_a_line(
        mark in select(vec![&b""[..], b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"]),
        bytes in vec(select(&b"a\n\r\0\xc3\xa9\xd8\xdc"[..]), 0..8),
    ) {
        match UserFile::decode("file".into(), [mark, &bytes].concat()) {
            Ok(file) => assert!(!file.text.contains([char::REPLACEMENT_CHARACTER, '\r', '\u{feff}'])),
            Err(error) => {
                let line = error.message.split(':').nth(1).unwrap();
                assert!(error.is_input() && line.parse::<usize>().is_ok());
            }
        }
    }

    #[test]
    fn any_span_gives_a_short_error_that_names_its_line(text in awkward_text(), start: Index, end: Index) {
        // The span may be reversed, start inside a character, or lie past the end.
        let span = start.index(text.len() + 3)..end.index(text.len() + 3);
        let line = 1 + text.bytes().take(span.start).filter(|byte| *byte == b'\n').count();
        let message = UserFile::new("file", text).error_at(span, "cause").message;
        assert!(message.starts_with(&format!("file:{line}: cause\n")), "{message}");
        assert!(message.lines().count() == 4 && message.len() < 1500, "{message}");
        assert!(!message.contains(['\x1b', '\u{202e}']), "{message}");
    }
}
