//! `axml shell`, the configuration file, and help.

use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, Stdio};

use crate::harness::{Background, Site, assert_contains, eventually};

#[test]
fn the_shell_queries_and_updates_a_copy_of_its_files() {
    let site = Site::new();
    let file = site.write("a.xml", "<a><n>1</n><n>2</n></a>");
    let script = "for $n in //n\nreturn $n * 10\ninsert node <n>3</n> into /a\n:output json\n[sum(//n)]\n";
    let ran = site.cli_with_input(&["shell", "a.xml"], script);
    assert_contains(&ran.stderr, "updated a.xml");
    assert_eq!(ran.success().split_whitespace().collect::<String>(), "1020[[6]]");
    assert_eq!(fs::read_to_string(file).unwrap(), "<a><n>1</n><n>2</n></a>");
}

#[test]
fn the_shell_goes_on_after_an_error_and_then_fails() {
    let site = Site::new();
    let peer = site.peer("p1", &[]);
    peer.put("a", "<a>text</a>");
    let ran = site.cli_with_input(&["shell"], "conut(1)\n:nothing\n:use a\nstring(/a)\n");
    assert_eq!((ran.status, ran.stdout.as_str()), (Some(1), "text\n"));
    assert_contains(&ran.stderr, "did you mean `count`");
    assert_contains(&ran.stderr, "no command :nothing");
}

/// `script` from util-linux gives the shell a terminal.
#[test]
#[cfg(target_os = "linux")]
fn on_a_terminal_tab_completes_and_ctrl_c_ends_only_the_query() {
    let site = Site::new();
    let peer = site.peer("p1", &[]);
    peer.put("songs", "<songs><title>Vesoul</title></songs>");
    let screen = site.path().join("screen");
    let mut command = Command::new("script");
    command.args(["-qec", "exec \"$AXML\" shell", "/dev/null"]).env("AXML", site.command(&[]).get_program());
    command.envs([("TERM", "xterm"), ("PAGER", "cat"), ("SHELL", "/bin/sh")]).env("AXML_DIR", &peer.dir);
    command.env("AXML_HOME", site.path().join("home")).env_remove("AXML_CONFIG");
    let mut shell =
        Background(command.stdin(Stdio::piped()).stdout(File::create(&screen).unwrap()).spawn().unwrap());
    let press = |keys: &str| shell.0.stdin.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
    let prompt_after = |text: &str| {
        eventually(text, || {
            fs::read_to_string(&screen)
                .unwrap()
                .split_once(text)
                .is_some_and(|(_, rest)| rest.contains("axml> "))
        });
    };
    prompt_after(":help");
    press("doc('so\t')//ti\t/string()\r");
    prompt_after("Vesoul");
    press("some $n in 1 to 4000000000 satisfies string($n) = 'x'\r");
    let running = || peer.request("GET", "/queries", &[], "").success().contains("4000000000");
    eventually("the query ran", running);
    press("\x03");
    prompt_after("interrupted");
    eventually("the peer stopped it", || !running());
    press("\x04");
    assert!(shell.0.wait().unwrap().success());
}

#[test]
fn a_script_that_ends_midway_through_a_query_fails() {
    let site = Site::new();
    let _peer = site.peer("p1", &[]);
    assert_contains(&site.cli_with_input(&["shell"], "1\nfor $x in 1 to 3\n").failure(), "XPST0003");
}

#[test]
fn the_configuration_file_sets_defaults_and_names_its_faults() {
    let site = Site::new();
    site.write("home/config.toml", "\u{feff}[query]\r\nvar = ['a=1', 'b=2']\r\n");
    assert_eq!(site.cli(&["query", "$a || $b"]).success(), "12\n");
    assert_eq!(site.cli(&["query", "string($a)", "--var", "a=3"]).success(), "3\n");
    site.write("home/config.toml", "[query]\nouput = 'csv'\n");
    let complaint = site.cli(&["query", "1"]).failure();
    assert_contains(&complaint, "config.toml");
    assert_contains(&complaint, "no option --ouput");
}

#[test]
fn help_has_examples_and_shells_get_completions() {
    let site = Site::new();
    assert_contains(&site.cli(&["put", "--help"]).success(), "Examples:\n  axml put ");
    assert_contains(&site.cli(&["completions", "bash"]).success(), "--insecure-http");
    assert_contains(&site.cli(&["query", "doc('a@p1')"]).failure(), "no peer is running");
}
