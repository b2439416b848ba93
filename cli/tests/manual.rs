//! `--help`, the completions and the manual page.

use std::process::Command;

use rucx_params::PARAMS;

const RUCX: &str = env!("CARGO_BIN_EXE_rucx");

#[track_caller]
fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    String::from_utf8(output.stdout).unwrap()
}

fn rucx(args: &[&str]) -> String {
    printed(Command::new(RUCX).args(args))
}

/// As `--help` lists them.
fn subcommands() -> Vec<String> {
    let help = rucx(&["--help"]);
    let listing = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listing.map_while(|line| line.split_whitespace().next());
    let names: Vec<_> = names.filter(|name| *name != "help").collect();
    assert!(names.contains(&"run"), "{help}");
    names.into_iter().map(String::from).collect()
}

#[test]
fn the_manual_has_every_command_and_parameter() {
    let page = rucx(&["manual"]).replace(r"\-", "-");
    for name in subcommands() {
        let heading = format!(".SH \"RUCX {}\"", name.to_uppercase());
        assert!(page.contains(&heading), "{heading} is not in:\n{page}");
    }
    for name in PARAMS.iter().map(|param| param.name).chain(["--shmem"]) {
        assert!(page.contains(&format!(r"\fB{name}\fR")), "{name}");
    }
    assert!(!page.contains("RUCX MANUAL"));
}

#[test]
fn bash_completes_commands_and_their_options() {
    let script = r#"source <("$0" completions bash)
        COMP_WORDS=(rucx "$@") COMP_CWORD=$#
        _rucx rucx "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        printf '%s\n' "${COMPREPLY[@]}""#;
    let offers = |words: &[&str]| {
        let listing = printed(Command::new("bash").args(["-c", script, RUCX]).args(words));
        listing.lines().map(String::from).collect::<Vec<_>>()
    };
    let mut commands = offers(&[""]);
    commands.retain(|word| !word.starts_with('-'));
    assert_eq!(commands, subcommands());
    assert_eq!(offers(&["run", "--sh"]), ["--shmem"]);
}

#[test]
fn the_other_shells_get_every_command() {
    for (shell, start) in [("zsh", "#compdef rucx"), ("fish", "complete -c rucx")] {
        let script = rucx(&["completions", shell]);
        assert!(script.contains(start) && script.contains("preload"));
        assert!(subcommands().iter().all(|name| script.contains(name)));
    }
}
