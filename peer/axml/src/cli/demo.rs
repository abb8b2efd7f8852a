//! `axml demo`: a guided tour on three real peers.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use axml_engine::Request;

use super::{Outcome, Target, members};
use crate::http::client::Call;
use crate::local::network::{self, LocalPeer};

/// The text of a file of the `songs` example. `demo` links to it, so that a package holds it.
macro_rules! example {
    ($path:literal) => {
        include_str!(concat!("../../demo/", $path))
    };
}

const LISTS: [&str; 3] = [example!("p1/songs.xml"), example!("p2/songs.xml"), example!("p3/songs.xml")];
const SERVICE: &str = example!("p1/songs.xq");
const BREL: &str = r#"doc("songs.xml@p1")/songs/song[singer = "Brel"]/string(title)"#;

/// Watch three real peers answer a query together, and survive the loss of one
#[derive(clap::Args)]
pub struct Demo {}

impl Demo {
    pub fn run(self, _: &Target) -> Outcome {
        let folder = tempfile::Builder::new().prefix("axml-demo-").tempdir()?;
        let mut tour = Tour { out: io::stdout(), steps: 0 };

        tour.step("Start three peers. Each is a process with its own key, invited by p1.")?;
        let mut peers = network::start(folder.path(), LISTS.len())?;
        tour.command(&peers[0], "members")?;
        members::print(peers[0].client()?.fetch(Call::get("/members"))?)?;

        tour.step(
            "Give each a list of songs that calls the next peer's: p1 calls p2, p2 calls p3, p3 calls p1.",
        )?;
        for (peer, list) in peers.iter().zip(LISTS) {
            let mut client = peer.client()?;
            client.send(Call::put("/docs/songs.xml").upload(list.as_bytes()))?;
            client.send(Call::put("/services/songs").upload(SERVICE.as_bytes()))?;
        }
        tour.show(&peers[0], "get songs.xml", Call::get("/docs/songs.xml"))?;
        tour.show(&peers[1], "service get songs", Call::get("/services/songs"))?;

        tour.step(
            "Ask p3 for the songs of Brel in p1's list. The calls are followed round the circle, once.",
        )?;
        let answer = tour.query(&peers[2], BREL)?;

        tour.step("Keep replicas of the lists on p2. The services that they call come with them.")?;
        tour.show(&peers[1], "replicate 'songs.xml@*'", Call::put("/replicas/songs.xml@*"))?;

        tour.step("Kill p1, and ask again. The replicas answer for it, and say so.")?;
        peers[0].kill()?;
        ensure!(tour.query(&peers[2], BREL)? == answer, "the answer changed");

        tour.step("Start p1 again. It finds its documents and the others, and the warning is gone.")?;
        peers[0] = LocalPeer::start(folder.path(), "p1", None)?;
        ensure!(tour.query(&peers[2], BREL)? == answer, "the answer changed");

        writeln!(
            tour.out,
            "\nThe peers are now stopped and their files removed. To go on with your own files:"
        )?;
        writeln!(tour.out, "  axml up --peers 3\n  axml --at p1 put FILE.xml      (in another terminal)")?;
        Ok(ExitCode::SUCCESS)
    }
}

struct Tour {
    out: io::Stdout,
    steps: usize,
}

impl Tour {
    fn step(&mut self, text: &str) -> io::Result<()> {
        self.steps += 1;
        writeln!(self.out, "{}{}. {text}", if self.steps > 1 { "\n" } else { "" }, self.steps)
    }

    fn command(&mut self, peer: &LocalPeer, words: &str) -> io::Result<()> {
        writeln!(self.out, "\n$ axml --at {} {words}", peer.name)
    }

    /// Prints a command, makes the call that it would make, and prints and returns the answer.
    fn show(&mut self, peer: &LocalPeer, words: &str, call: Call) -> Result<Vec<u8>> {
        self.command(peer, words)?;
        let mut answer = Vec::new();
        peer.client()?.stream(call, &mut answer)?;
        self.out.write_all(&answer)?;
        Ok(answer)
    }

    fn query(&mut self, peer: &LocalPeer, query: &str) -> Result<Vec<u8>> {
        self.show(peer, &format!("query '{query}'"), Call::post("/query").json(&Request::new(query)))
    }
}
