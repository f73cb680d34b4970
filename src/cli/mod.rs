//! Arguments, configuration, commands and output.

mod commands;
mod config;
mod context;
mod counting;
mod freshness;
mod live;
mod logging;
mod narrow;
mod one_off;
mod output;
mod progress;
mod report;
mod sample;
mod threshold;
mod time;
mod version;

use std::fmt::Display;
use std::io;
use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue};
use clap::{CommandFactory, Parser};

use commands::Command;
use context::Globals;
use output::Verdict;

const EXAMPLES: &str = "\
Examples:
  topnd top urls.txt                    the ten most frequent lines
  topnd top -n 100 -k ip access.log*    the top clients, archives included
  topnd run -k path access.log          follow a log, and meanwhile:
  topnd query -n 100 --since 15m
  topnd -c conf.json                    count `sourceFile` as the Go program topN does";

/// Finds the most frequent lines, or fields of lines, exactly and in bounded memory
#[derive(Parser)]
#[command(name = "topnd", version = version::text(), after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    globals: Globals,
}

/// A mistake in the call, as opposed to a failure of the work.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

/// The command has said all that there is to say, and ends with a code of its own.
#[derive(Debug, thiserror::Error)]
#[error("exit code {0}")]
struct Exit(u8);

/// Whether a call that could not be parsed was meant for `check`.
fn is_check() -> bool {
    let (cli, mut args) = (Cli::command(), std::env::args_os().skip(1));
    while let Some(arg) = args.next() {
        let is_named = |option: &clap::Arg| {
            option
                .get_long()
                .is_some_and(|long| arg == *format!("--{long}"))
                || option
                    .get_short()
                    .is_some_and(|short| arg == *format!("-{short}"))
        };
        if cli.get_arguments().any(is_named) {
            args.next();
        } else if let Some(command) = cli.find_subcommand(&arg) {
            return command.get_name() == "check";
        }
    }
    false
}

fn usage(message: impl Display) -> anyhow::Error {
    Usage(message.to_string()).into()
}

/// Runs the `topnd` command with the process's arguments. Exits with 0, with 1 after a failure,
/// or with 2 after a mistake in the call. `check` has the codes of a monitoring plugin instead.
pub fn main() -> ExitCode {
    crate::store::hush_caught_panics();
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        // To a monitoring system, clap's usual 2 would mean CRITICAL.
        Err(error) if error.use_stderr() && is_check() => {
            let message = error.to_string();
            let reason = message.split("\n\n").next().unwrap_or_default();
            return Verdict::unknown(reason.trim_start_matches("error: "))
                .print()
                .into();
        }
        Err(mut error) => {
            if let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidSubcommand)
                && std::path::Path::new(word).is_file()
            {
                let tip = "to count a file, run 'topnd top FILE'".into();
                error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip]));
            }
            error.exit()
        }
    };
    logging::init(matches!(cli.command, Some(Command::Run(_))));
    let outcome = match cli.command {
        Some(command) => command.run(cli.globals),
        None if cli.globals.config.is_some() => commands::run_as_topn(cli.globals),
        None => {
            anstream::eprint!("{}", Cli::command().render_help().ansi());
            return ExitCode::from(2);
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if let Some(&Exit(code)) = error.downcast_ref() => code.into(),
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            log::error!("{error:#}");
            ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_do_not_clash_and_every_command_has_examples() {
        let cli = Cli::command();
        for command in cli.get_subcommands() {
            let help = command
                .get_after_help()
                .map(ToString::to_string)
                .unwrap_or_default();
            assert!(
                help.contains("topnd "),
                "{} has no example",
                command.get_name()
            );
        }
        cli.debug_assert();
    }
}
