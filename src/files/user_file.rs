//! Reads a text file that a user wrote: limits its size and decodes it. Errors about the file
//! are made here too, so that each opens with `file:line`.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use encoding_rs::UTF_8;
use itertools::Itertools;
use toml::Spanned;

use super::snippet;
use crate::error::{Error, Result};

/// A file is read into memory whole. The limit is far above real use.
const MAX_FILE_BYTES: u64 = 2 << 30;

/// At most this many of a file's errors are reported, and a reader may stop once it has found more.
pub const MAX_ERRORS: usize = 20;

#[derive(Debug, Clone)]
pub struct UserFile {
    pub name: String,
    pub text: String,
    /// If this is set, errors quote none of the file's lines.
    pub may_hold_secrets: bool,
    /// The sheets of a workbook, whose `text` is empty. Other files have none.
    pub sheets: Vec<Sheet>,
}

#[derive(Debug, Clone)]
pub struct Sheet {
    pub name: String,
    /// The rows that are not blank, each with its number.
    pub rows: Vec<(usize, Cells)>,
}

/// The cells of a row that are not blank, from left to right, each with its position from 0.
pub type Cells = Vec<(usize, String)>;

impl UserFile {
    /// Turns every line ending into `\n`. That is done in place, because a file may take most of the memory.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        let mut bytes = text.into().into_bytes();
        let mut follows_return = false;
        bytes.retain_mut(|byte| {
            let is_kept = !(follows_return && *byte == b'\n');
            follows_return = *byte == b'\r';
            if follows_return {
                *byte = b'\n';
            }
            is_kept
        });
        let text = String::from_utf8(bytes).expect("only ASCII has changed");
        Self { name: name.into(), text, may_hold_secrets: false, sheets: Vec::new() }
    }

    /// Whether this is a text file with nothing in it but white space.
    pub fn is_blank(&self) -> bool {
        self.sheets.is_empty() && self.text.trim().is_empty()
    }

    /// Keeps only the sheet `name` of a workbook.
    pub fn with_sheet(mut self, name: &str) -> Result<Self> {
        let Some(index) = self.sheets.iter().position(|sheet| sheet.name.to_lowercase() == name.to_lowercase()) else {
            let names: Vec<_> = self.sheets.iter().map(|sheet| sheet.name.as_str()).collect();
            let help = match names[..] {
                [] => "--sheet is for .xlsx files".into(),
                _ => format!("the sheets are: {}", names.join(", ")),
            };
            return Err(Error::input(format!("{}: there is no sheet `{name}`", self.name)).help(help));
        };
        self.sheets = vec![self.sheets.swap_remove(index)];
        Ok(self)
    }

    pub fn read(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|e| Error::in_file(path, e))?;
        let known_size = file.metadata().map_or(0, |metadata| metadata.len());
        Self::read_from(path.display().to_string(), file, known_size)
    }

    /// `known_size` is the size in bytes, or 0 if that is not known, as for a pipe.
    pub fn read_from(name: String, from: impl Read, known_size: u64) -> Result<Self> {
        let mut bytes = Vec::new();
        if known_size <= MAX_FILE_BYTES {
            bytes.reserve_exact(known_size as usize);
            from.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(|e| Error::input(format!("{name}: {e}")))?;
        }
        if known_size.max(bytes.len() as u64) > MAX_FILE_BYTES {
            let cause = format!("{name}: this is over the limit of {} GiB for one file", MAX_FILE_BYTES >> 30);
            return Err(Error::input(cause).help("check the name, or split the file"));
        }
        Self::decode(name, bytes)
    }

    /// Decodes UTF-8, or the encoding that a byte-order mark names. Bytes that do not decode are an error.
    pub fn decode(name: String, mut bytes: Vec<u8>) -> Result<Self> {
        let (text, encoding, is_malformed) = UTF_8.decode(&bytes);
        if is_malformed {
            let valid = Self::new(name, valid_prefix(&bytes, text.into_owned()));
            let cause = format!("the text is not valid {}", encoding.name());
            return Err(valid.error_on_line(valid.line_at(valid.text.len()), cause).help("save the file as UTF-8"));
        }
        let text = match text {
            Cow::Owned(text) => text,
            // The text is the bytes after any byte-order mark. Their buffer is kept, because a file may be large.
            Cow::Borrowed(text) => {
                let mark_length = bytes.len() - text.len();
                bytes.drain(..mark_length);
                String::from_utf8(bytes).expect("the decoder borrows only valid UTF-8")
            }
        };
        Ok(Self::new(name, text))
    }

    /// The lines that are not blank, each with its number.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        (1..).zip(self.text.lines()).filter(|(_, line)| !line.trim().is_empty())
    }

    /// The file's name in the form that ids use: `data/My Cases.csv` gives `my-cases`.
    pub fn stem(&self) -> String {
        Path::new(&self.name).file_stem().unwrap_or_default().to_string_lossy().to_lowercase().replace(' ', "-")
    }

    /// An error that names the file and a line, and does not quote the line.
    pub fn error_on_line(&self, line: usize, cause: impl Display) -> Error {
        Error::input(format!("{}:{line}: {cause}", self.name))
    }

    /// Fails with all of the file's `errors` as one, if there are any.
    pub fn refuse(&self, errors: impl IntoIterator<Item = Error>) -> Result<()> {
        let mut errors: Vec<_> = errors.into_iter().unique_by(|error| error.message.clone()).collect();
        let more = if errors.len() > MAX_ERRORS { " or more" } else { "" };
        errors.truncate(MAX_ERRORS);
        Error::all(errors.into_iter().map(Err::<(), _>), &format!("mistakes{more} in {}", self.name)).map(drop)
    }

    /// The number, from 1, of the line that holds `byte`.
    pub(super) fn line_at(&self, byte: usize) -> usize {
        self.text[..self.text.floor_char_boundary(byte)].split('\n').count()
    }

    /// An error that names the file and line of the bytes `span`, and quotes that line.
    pub fn error_at(&self, span: Range<usize>, cause: impl Display) -> Error {
        let line = self.line_at(span.start);
        if self.may_hold_secrets {
            return self.error_on_line(line, cause);
        }
        self.error_on_line(line, format!("{cause}\n{}", snippet::render(&self.text, span, line)))
    }

    /// Puts this file's name and line in front of an error that the text at `span` caused.
    pub fn locate(&self, span: Range<usize>, error: Error) -> Error {
        Error { message: self.error_at(span, &error.message).message, ..error }
    }

    /// Refuses the first item that repeats an earlier one. `what` is the word for an item in the error.
    pub fn distinct<'a, T>(&self, items: impl IntoIterator<Item = &'a Spanned<T>>, what: &str) -> Result<()>
    where
        T: Display + 'a,
    {
        let mut seen = HashSet::new();
        for item in items {
            if !seen.insert(item.get_ref().to_string()) {
                let cause = format!("the {what} `{}` occurs twice", item.get_ref());
                return Err(self.error_at(item.span(), cause).help("change or remove one of them"));
            }
        }
        Ok(())
    }
}

/// Returns the text before the first bytes that do not decode. `buffer` must have room for it. A search for U+FFFD in
/// the decoded text would not do, because a file may hold that character itself.
fn valid_prefix(bytes: &[u8], mut buffer: String) -> String {
    buffer.clear();
    let _ = UTF_8.new_decoder().decode_to_string_without_replacement(bytes, &mut buffer, true);
    buffer
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_encodings_read_as_the_same_text() {
        let text = "a = \"é\"\r\nb = 2\r\n";
        let marked = format!("\u{feff}{text}");
        let little: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [text.as_bytes(), marked.as_bytes(), &little, &big] {
            assert_eq!(UserFile::decode("f".into(), bytes.to_vec()).unwrap().text, "a = \"é\"\nb = 2\n");
        }
    }

    #[test]
    fn bytes_that_do_not_decode_are_refused_with_their_line() {
        let utf16 = |tail: &[u8]| {
            let text = "\u{feff}a\r\n\u{fffd}\r\nb".encode_utf16().flat_map(u16::to_le_bytes);
            text.chain(tail.iter().copied()).collect()
        };
        for (bytes, message) in [
            (b"a = 1\nb = \"\xe9\"".to_vec(), "f:2: the text is not valid UTF-8"),
            (b"\xef\xbb\xbfa\rb\r\xe9".to_vec(), "f:3: the text is not valid UTF-8"),
            (b"\xef\xbf\xbd\n\n\xf0\x9f".to_vec(), "f:3: the text is not valid UTF-8"),
            (utf16(b"\x00\xd8a\x00"), "f:3: the text is not valid UTF-16LE"),
            (utf16(b"a"), "f:3: the text is not valid UTF-16LE"),
        ] {
            let error = UserFile::decode("f".into(), bytes).unwrap_err();
            assert_eq!(error.message, message);
            assert_eq!(error.help.unwrap(), "save the file as UTF-8");
        }
    }

    #[test]
    fn utf8_is_not_copied() {
        for text in ["é\r\n", "\u{feff}é\r\n"] {
            let bytes = text.as_bytes().to_vec();
            let address = bytes.as_ptr();
            assert_eq!(UserFile::decode("f".into(), bytes).unwrap().text.as_ptr(), address);
        }
    }
}
