//! Prints the rate of one encrypted stream between two peers on loopback, with no work at either end.

use std::error::Error;
use std::time::{Duration, Instant};

use axml_net::{Config, Network};

const PROTOCOL: &str = "raw/1";
/// The size of a query's batches.
const FRAME: usize = 60 * 1024;
const FRAMES: usize = 8000;

fn main() -> Result<(), Box<dyn Error>> {
    let homes = [tempfile::tempdir()?, tempfile::tempdir()?];
    let config = |home: usize, join| Config {
        dir: homes[home].path().into(),
        name: format!("p{home}").parse().ok(),
        join,
        ..Config::default()
    };
    tokio::runtime::Builder::new_multi_thread().enable_all().build()?.block_on(async {
        let source = Network::start(config(0, None)).await?;
        let reader = Network::start(config(1, Some(source.invite(Duration::from_secs(60), 1)?))).await?;
        let mut incoming = source.accept(PROTOCOL);
        tokio::spawn(async move {
            let (mut stream, frame) = (incoming.next().await?, vec![7; FRAME]);
            stream.receiver.recv().await.ok()?;
            for _ in 0..FRAMES {
                stream.sender.send(&frame).await.ok()?;
            }
            stream.sender.finish().await.ok()
        });
        let (started, mut bytes) = (Instant::now(), 0);
        let mut stream = reader.open(source.name(), PROTOCOL).await?;
        stream.sender.send(b"go").await?;
        while bytes < FRAME * FRAMES {
            bytes += stream.receiver.recv().await?.ok_or("the stream ended early")?.len();
        }
        println!("{:.0} MB/s", bytes as f64 / 1e6 / started.elapsed().as_secs_f64());
        Ok(())
    })
}
