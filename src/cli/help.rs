//! The examples under each command's `--help`, and shell completions.

use clap::Command;
use clap_complete::Shell;

use super::output::to_stdout;
use crate::error::Result;

const EXAMPLES: &str = include_str!("examples.txt");

const MAX_EXAMPLES: usize = 6;

/// Adds examples to the help of `command` and of its subcommands. `prefix` is how the command is typed, with a space
/// at its end, such as "hearsay models ".
pub fn with_examples(command: Command, prefix: &str) -> Command {
    let examples: Vec<_> =
        EXAMPLES.lines().filter(|line| format!("{line} ").starts_with(prefix)).take(MAX_EXAMPLES).collect();
    command.after_help(format!("Examples:\n  {}", examples.join("\n  "))).mut_subcommands(|subcommand| {
        let prefix = format!("{prefix}{} ", subcommand.get_name());
        with_examples(subcommand, &prefix)
    })
}

pub fn completions(shell: Shell, mut command: Command) -> Result<()> {
    // The generator panics on a closed pipe, so it writes into a buffer.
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
