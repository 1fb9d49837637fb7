//! The one error type: what went wrong, what to do about it, and whose fault it is.

use std::fmt::Display;
use std::path::Path;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Bad usage or a bad file: the user can fix it.
    Input,
    /// One model call cannot be served. Other calls go on.
    Call,
    /// The machine, the network or hearsay itself failed.
    Failure,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    pub help: Option<String>,
    /// A call was answered, but with nothing, or not with the start that was asked for. Another sample may do.
    pub is_garbled: bool,
    /// A smaller step may fit.
    pub is_out_of_memory: bool,
    /// It is no fault of the model at work, so going on with the next one would not help.
    pub ends_run: bool,
}

impl Error {
    fn new(kind: Kind, message: impl Display) -> Self {
        let message = message.to_string();
        Self { kind, message, help: None, is_garbled: false, is_out_of_memory: false, ends_run: false }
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
        Self::failure("interrupted").ending_run()
    }

    pub fn ending_run(self) -> Self {
        Self { ends_run: true, ..self }
    }

    /// A file that the user named cannot be used.
    pub fn in_file(path: &Path, cause: impl Display) -> Self {
        Self::input(format!("{}: {cause}", path.display()))
    }

    pub fn writing(path: &Path, cause: impl Display) -> Self {
        Self::failure(format!("cannot write {}: {cause}", path.display()))
    }

    /// All the values, or all the errors as one: "3 models cannot run", with a line for each.
    pub fn all<T>(outcomes: impl IntoIterator<Item = Result<T>>, what: &str) -> Result<Vec<T>> {
        let (mut values, mut errors) = (Vec::new(), Vec::new());
        outcomes
            .into_iter()
            .for_each(|outcome| outcome.map_or_else(|error| errors.push(error), |value| values.push(value)));
        if errors.len() <= 1 {
            return errors.pop().map_or(Ok(values), Err);
        }
        // Advice that fits them all is given once.
        let help = errors[0].help.clone().filter(|_| errors.iter().all(|error| error.help == errors[0].help));
        let own_help =
            |error: &Self| error.help.as_ref().filter(|_| help.is_none()).map(|help| format!("\n  help: {help}"));
        let lines: String =
            errors.iter().map(|error| format!("\n- {error}{}", own_help(error).unwrap_or_default())).collect();
        let kind = if errors.iter().all(|error| error.kind == Kind::Input) { Kind::Input } else { Kind::Failure };
        Err(Self { help, ..Self::new(kind, format!("{} {what}:{lines}", errors.len())) })
    }

    pub fn or_help(self, help: &str) -> Self {
        if self.help.is_some() { self } else { self.help(help) }
    }

    pub fn help(mut self, help: impl Display) -> Self {
        self.help = Some(help.to_string());
        self
    }
}

/// "did you mean `x`? " when one of `known` is close to `name`, and otherwise nothing.
pub fn did_you_mean<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    // Comparing takes the product of two lengths.
    const LONGEST: usize = 200;
    let name = name.to_lowercase();
    known
        .into_iter()
        .filter(|k| k.len().max(name.len()) <= LONGEST)
        .map(|k| (strsim::normalized_damerau_levenshtein(&name, &k.to_lowercase()), k))
        .filter(|(likeness, _)| *likeness >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or_else(String::new, |(_, k)| format!("did you mean `{k}`? "))
}

/// The same for serde's "unknown field `x`, expected one of `a`, `b`". Absent for its other messages.
pub fn did_serde_mean(message: &str) -> Option<String> {
    let mut quoted = message.split('`').skip(1).step_by(2);
    quoted.next().filter(|_| message.starts_with("unknown")).map(|typed| did_you_mean(typed, quoted))
}

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        // Under RUST_BACKTRACE, candle's message goes on with a backtrace.
        let error = match error {
            candle_core::Error::WithBacktrace { inner, .. } => *inner,
            error => error,
        };
        // As CUDA, cuBLAS and Metal say it.
        let letters = error.to_string().to_lowercase().replace(['_', ' '], "");
        let is_out_of_memory =
            ["outofmemory", "allocfailed", "insufficientmemory"].iter().any(|own| letters.contains(own));
        let help = is_out_of_memory.then(|| "lower --memory or --max-batch".into());
        Self { help, is_out_of_memory, ..Self::failure(error) }
    }
}
