//! The one error type: what went wrong, what to do about it, and whose fault it is.

use std::fmt::Display;
use std::path::Path;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Decides how much work an error ends, and the exit status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// One model call cannot be served. Other calls go on.
    Call,
    /// One call was answered with nothing, or without the start that was asked for. Another sample may succeed.
    MalformedReply,
    /// One call has been written to a batch file, and has no result yet. Other calls go on.
    Waiting,
    /// The user can fix it: bad usage or a bad file.
    Input,
    /// An allocation failed. A smaller batch may fit.
    OutOfMemory,
    /// The machine, the network or hearsay itself failed.
    Failure,
    /// Bad input that no model of a run can work around, such as a damaged run folder.
    FatalInput,
    /// A failure that no model of a run can work around, such as a full disk.
    FatalFailure,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    pub help: Option<String>,
}

impl Error {
    pub fn new(kind: Kind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), help: None }
    }

    pub fn input(message: impl Display) -> Self {
        Self::new(Kind::Input, message)
    }

    pub fn call(message: impl Display) -> Self {
        Self::new(Kind::Call, message)
    }

    pub fn failure(message: impl Display) -> Self {
        Self::new(Kind::Failure, message)
    }

    pub fn interrupted() -> Self {
        Self::new(Kind::FatalFailure, "interrupted")
    }

    /// Whether only one model call failed, so that the others can go on.
    pub fn is_call(&self) -> bool {
        matches!(self.kind, Kind::Call | Kind::MalformedReply | Kind::Waiting)
    }

    /// Whether the user's input is at fault, for which a command exits with 2.
    pub fn is_input(&self) -> bool {
        matches!(self.kind, Kind::Input | Kind::FatalInput)
    }

    /// Whether a run must end. After any other error of a model, it goes on with the next model.
    pub fn is_fatal(&self) -> bool {
        matches!(self.kind, Kind::FatalInput | Kind::FatalFailure)
    }

    /// Makes the error end a run, and keeps its exit status.
    pub fn fatal(self) -> Self {
        Self { kind: if self.is_input() { Kind::FatalInput } else { Kind::FatalFailure }, ..self }
    }

    /// A file that the user named cannot be used.
    pub fn in_file(path: &Path, cause: impl Display) -> Self {
        Self::input(format!("{}: {cause}", path.display()))
    }

    pub fn writing(path: &Path, cause: impl Display) -> Self {
        Self::failure(format!("cannot write {}: {cause}", path.display()))
    }

    /// Returns all the values, or all the errors as one, such as "3 models cannot run" with a line for each.
    pub fn all<T>(outcomes: impl IntoIterator<Item = Result<T>>, what: &str) -> Result<Vec<T>> {
        let mut values = Vec::new();
        let mut errors = Vec::new();
        for outcome in outcomes {
            match outcome {
                Ok(value) => values.push(value),
                Err(error) => errors.push(error),
            }
        }
        if errors.len() <= 1 {
            return errors.pop().map_or(Ok(values), Err);
        }
        let has_same_help = errors.iter().all(|error| error.help == errors[0].help);
        let shared_help = if has_same_help { errors[0].help.clone() } else { None };
        let mut message = format!("{} {what}:", errors.len());
        for error in &errors {
            message += &format!("\n- {error}");
            if let (Some(help), None) = (&error.help, &shared_help) {
                message += &format!("\n  help: {help}");
            }
        }
        let kind = if errors.iter().all(Self::is_input) { Kind::Input } else { Kind::Failure };
        Err(Self { kind, message, help: shared_help })
    }

    /// Adds advice unless the error already has some.
    pub fn or_help(self, help: &str) -> Self {
        if self.help.is_some() { self } else { self.help(help) }
    }

    pub fn help(mut self, help: impl Display) -> Self {
        self.help = Some(help.to_string());
        self
    }
}

/// Returns "did you mean `x`? " if one of `known` is close to `name`, and otherwise an empty string.
pub fn did_you_mean<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    closest(name, known).map_or_else(String::new, |candidate| format!("did you mean `{candidate}`? "))
}

/// The one of `known` that `name` is likeliest to be a misspelling of, if any is close.
pub fn closest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // The cost of an edit distance is the product of the two lengths.
    const MAX_LENGTH: usize = 200;
    let name = name.to_lowercase();
    known
        .into_iter()
        .filter(|candidate| candidate.len().max(name.len()) <= MAX_LENGTH)
        .map(|candidate| (strsim::normalized_damerau_levenshtein(&name, &candidate.to_lowercase()), candidate))
        .filter(|(similarity, _)| *similarity >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// Suggests a name for serde's "unknown field `x`, expected one of `a`, `b`". Other messages give `None`.
pub fn did_serde_mean(message: &str) -> Option<String> {
    let mut names = quoted_names(message);
    names.next().filter(|_| message.starts_with("unknown")).map(|unknown| did_you_mean(unknown, names))
}

/// The names that a message has in backticks.
pub fn quoted_names(message: &str) -> impl Iterator<Item = &str> {
    message.split('`').skip(1).step_by(2)
}
