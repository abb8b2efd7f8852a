//! The examples, as their README says to run them, and the demo.

use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::{Site, assert_contains, eventually};

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Every query that has an answer beside it is asked at every peer, with and without the optimiser.
fn check(example: &Path) {
    let site = Site::new();
    let log = site.path().join("up.log");
    let _up = site.background(&["up", example.to_str().unwrap()], &log);
    eventually("the network was up", || {
        let said = fs::read_to_string(&log).unwrap();
        assert!(!said.contains("error"), "{said}");
        said.contains("running in")
    });
    let (peers, files): (Vec<_>, Vec<_>) = entries(example).into_iter().partition(|path| path.is_dir());
    let answers: Vec<_> =
        files.iter().filter(|path| path.extension().is_some_and(|extension| extension == "out")).collect();
    assert!(!answers.is_empty(), "{example:?} has no query with an answer");
    for answer in answers {
        let (query, plan) = (answer.with_extension("xq"), answer.with_extension("plan.xml"));
        let (query, plan) = (query.to_str().unwrap(), plan.to_str().unwrap());
        let ways = match Path::new(plan).exists() {
            true => vec![vec!["run", plan]],
            false => vec![vec!["query", "-f", query], vec!["query", "-f", query, "--no-optimize"]],
        };
        for peer in &peers {
            let at = peer.file_name().unwrap().to_str().unwrap();
            for way in &ways {
                let got = site.cli(&[&["--at", at], &way[..]].concat()).success();
                assert_eq!(got, fs::read_to_string(answer).unwrap(), "{way:?} at {at}");
            }
        }
    }
}

#[test]
fn every_example_gives_its_answers() {
    let examples = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples"));
    let networks: Vec<_> = examples.iter().filter(|path| path.join("p1").is_dir()).collect();
    assert!(networks.len() >= 3);
    networks.into_iter().for_each(|example| check(example));
}

#[test]
fn the_demo_answers_before_during_and_after_the_loss_of_a_peer() {
    let ran = Site::new().cli(&["demo"]);
    assert_contains(&ran.stderr, "songs.xml@p1");
    assert_eq!(ran.success().matches("Ne me quitte pas\nVesoul\nLes Vieux\n").count(), 3);
}
