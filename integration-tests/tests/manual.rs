//! Runs the commands of the tutorial and of the page for people who come from other tools.
//!
//! Each `sh` block is run, and must print the `text` block that follows it, if one does. A block
//! that is one `axml serve` keeps running until a comment `<!-- stop NAME -->`.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::harness::{Background, Ran, Site, eventually};

fn bash(site: &Site, script: &str) -> Command {
    let mut command = Command::new("bash");
    let path = format!("{}:{}", site.path().join("bin").display(), std::env::var("PATH").unwrap());
    command.args(["-euo", "pipefail", "-c", script]).current_dir(site.path()).stdin(Stdio::null());
    command.env_clear().env("PATH", path).env("AXML_HOME", site.path().join("home"));
    command
}

/// Starts a peer, and gives its name.
fn serve<'a>(site: &Site, line: &'a str) -> (&'a str, Background) {
    let name = line.split_whitespace().skip_while(|word| *word != "--name").nth(1).unwrap();
    let log = site.path().join(format!("{name}.log"));
    let mut command = bash(site, &format!("exec {} --until-stdin-closes", line.trim()));
    let process =
        Background(command.stdin(Stdio::piped()).stderr(File::create(&log).unwrap()).spawn().unwrap());
    eventually("the peer was ready", || fs::read_to_string(&log).unwrap().contains("is ready"));
    (name, process)
}

fn follow(page: &str) {
    let site = Site::new();
    fs::create_dir(site.path().join("bin")).unwrap();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_axml-under-test"), site.path().join("bin/axml")).unwrap();
    let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").join(page)).unwrap();
    let (mut peers, mut printed, mut compared) = (HashMap::new(), String::new(), 0);
    for (index, part) in text.split("```").enumerate() {
        match part.split_once('\n').filter(|_| index % 2 == 1) {
            Some(("sh", script)) if script.starts_with("axml serve") => peers.extend([serve(&site, script)]),
            Some(("sh", script)) => printed = Ran::from(bash(&site, script).output().unwrap()).success(),
            Some(("text", expected)) => {
                assert_eq!(printed, expected);
                compared += 1;
            }
            Some(_) => {}
            None => {
                for rest in part.split("<!-- stop ").skip(1) {
                    peers.remove(rest.split(' ').next().unwrap()).unwrap();
                }
            }
        }
    }
    assert!(compared >= 5);
}

#[test]
fn the_tutorial_works_as_written() {
    follow("tutorial.md");
}

#[test]
fn the_page_for_newcomers_works_as_written() {
    follow("coming-from.md");
}
