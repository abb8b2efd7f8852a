//! One libFuzzer binary for every target. `fuzz/run` builds it, and picks the target.
//!
//! A target panics when it finds a fault. The first input for each place that panics is saved, and
//! fuzzing goes on, so that one shallow fault does not hide the others.

#![no_main]

mod cluster;
mod dtd;
mod pack;
mod plan;
mod seeds;
mod ticket;
mod watchdog;
mod wire;
mod xml;
mod xquery;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::{env, fs};

/// A parser, with what must hold of its results.
trait Target: Send + Sync {
    /// Well-formed inputs to start from.
    fn seeds(&self) -> Vec<Vec<u8>>;
    fn run(&self, input: &[u8]);
}

static TARGET: OnceLock<Box<dyn Target>> = OnceLock::new();
static INPUT: Mutex<Vec<u8>> = Mutex::new(Vec::new());

fn start() {
    let target: Box<dyn Target> = match env::var("AXML_FUZZ_TARGET").as_deref() {
        Ok("dtd") => Box::new(dtd::Dtds::new()),
        Ok("pack") => Box::new(pack::Packs::new()),
        Ok("plan") => Box::new(plan::Plans::new()),
        Ok("ticket") => Box::new(ticket::Tickets),
        Ok("wire") => Box::new(wire::Frames::new()),
        Ok("xml") => Box::new(xml::Xml),
        Ok("xquery") => Box::new(xquery::Queries::new()),
        _ => panic!("the targets are dtd, pack, plan, ticket, wire, xml and xquery"),
    };
    if let Some(work) = env::var_os("AXML_FUZZ_WORK").filter(|work| !work.is_empty()).map(PathBuf::from) {
        for seed in target.seeds() {
            fs::write(work.join("corpus").join(&blake3::hash(&seed).to_hex()[..16]), seed).unwrap();
        }
        save_panics(work.join("findings"));
    }
    _ = TARGET.set(target);
}

/// Covers every thread, so also a panic that a peer catches.
fn save_panics(findings: PathBuf) {
    std::panic::set_hook(Box::new(move |panic| {
        let place = panic.location().unwrap();
        let file = Path::new(place.file()).file_stem().unwrap().display();
        let path = findings.join(format!("panic-{file}-{}", place.line()));
        if !path.exists() {
            fs::write(&path, &*INPUT.lock().unwrap()).unwrap();
        }
        eprintln!("{:.1500}", panic.to_string());
    }));
}

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    input.clone_into(&mut INPUT.lock().unwrap());
    _ = catch_unwind(AssertUnwindSafe(|| TARGET.get().unwrap().run(input)));
});
