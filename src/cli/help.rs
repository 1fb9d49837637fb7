//! The examples under each command's `--help`, and shell completions.

use clap::Command;
use clap_complete::Shell;

use super::output::to_stdout;
use crate::error::Result;

const EXAMPLES: &str = include_str!("examples.txt");

/// `words` lead to the command, and end in a space. One with subcommands shows its first few.
pub fn with_examples(command: Command, words: &str) -> Command {
    let own: Vec<_> = EXAMPLES.lines().filter(|line| format!("{line} ").starts_with(words)).take(6).collect();
    command.after_help(format!("Examples:\n  {}", own.join("\n  "))).mut_subcommands(|inner| {
        let words = format!("{words}{} ", inner.get_name());
        with_examples(inner, &words)
    })
}

pub fn completions(shell: Shell, mut command: Command) -> Result<()> {
    // The generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "hearsay", &mut script);
    to_stdout(|out| out.write_all(&script))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_examples_and_each_of_them_parses() {
        let mut pending = vec![crate::cli::command()];
        while let Some(command) = pending.pop() {
            assert!(command.get_after_help().unwrap().to_string().contains("hearsay"), "{command}");
            pending.extend(command.get_subcommands().filter(|inner| !inner.is_hide_set()).cloned());
        }
        for line in EXAMPLES.lines() {
            crate::cli::command()
                .try_get_matches_from(shlex::split(line).unwrap())
                .unwrap_or_else(|error| panic!("{line}: {error}"));
        }
    }
}
