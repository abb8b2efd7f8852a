//! Runs the commands of the README, of the tutorial and of the page for people who come from other tools.
//!
//! Each `sh` block is run, and must print the `text` block that follows it, if one does. A block
//! that is one `axml serve` keeps running until a comment `<!-- stop NAME -->`. Blocks of `cargo`
//! commands are left to `.ci/install`. On the other pages, commands and options must at least exist.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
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

/// Gives the number of outputs that were compared.
fn follow(page: &str) -> usize {
    let site = Site::new();
    fs::create_dir(site.path().join("bin")).unwrap();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_axml-under-test"), site.path().join("bin/axml")).unwrap();
    let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").join(page)).unwrap();
    let (mut peers, mut printed, mut compared) = (HashMap::new(), String::new(), 0);
    for (index, part) in text.split("```").enumerate() {
        match part.split_once('\n').filter(|_| index % 2 == 1) {
            Some(("sh", script)) if script.starts_with("axml serve") => peers.extend([serve(&site, script)]),
            Some(("sh", script)) if script.starts_with("cargo ") => {}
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
    compared
}

#[test]
fn the_readme_works_as_written() {
    assert_eq!(follow("../README.md"), 1);
}

#[test]
fn every_command_and_option_on_any_page_exists() {
    let (site, mut helps, mut checked) = (Site::new(), HashMap::new(), 0);
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let spans = text.split(['`', '\n', '|']).map(|span| span.trim_start_matches(['$', ' ']));
        let is_shown = |span: &&str| text.contains(&format!("`{span}`")) || span.contains(" --");
        for line in spans.filter(is_shown).filter_map(|span| span.strip_prefix("axml ")) {
            let mut words: Vec<_> = line.split_whitespace().take_while(|word| *word != "#").collect();
            if matches!(words[0], "--at" | "--dir") {
                words.drain(..2);
            }
            let Some(command) = words.first().filter(|word| word.starts_with(char::is_lowercase)) else {
                continue;
            };
            let path = if *command == "service" { &words[..2] } else { &words[..1] };
            let help =
                helps.entry(path.join(" ")).or_insert_with(|| site.cli(&[path, &["--help"]].concat()).stdout);
            assert!(!help.is_empty(), "{page:?}: axml {line}");
            for option in words.iter().filter(|word| word.starts_with("--")) {
                assert!(help.contains(option.trim_end_matches(['"', ')'])), "{page:?}: axml {line}");
            }
            checked += 1;
        }
    }
    assert!(checked > 100);
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    let anchor = |heading: &str| {
        let kept = heading.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().trim().to_lowercase().replace(' ', "-")
    };
    let mut broken = Vec::new();
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let prose = text.split('`').step_by(2).collect::<String>();
        let links = prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading =
                |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted);
            let is_there =
                target.exists() && (wanted.is_empty() || fs::read_to_string(target).is_ok_and(has_heading));
            broken.extend((!is_there).then(|| format!("{}: {link}", page.display())));
        }
    }
    assert_eq!(broken, [""; 0]);
}

fn pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let readmes = ["", "examples", "bench"].map(|folder| root.join(folder).join("README.md"));
    docs.filter(|path| path.extension().is_some_and(|extension| extension == "md")).chain(readmes).collect()
}

#[test]
fn the_tutorial_works_as_written() {
    assert!(follow("tutorial.md") >= 5);
}

#[test]
fn the_page_for_newcomers_works_as_written() {
    assert!(follow("coming-from.md") >= 5);
}
