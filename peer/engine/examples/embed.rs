//! A peer inside a Rust program, with a service and an aggregate of its own.

use axml_documents::Documents;
use axml_engine::{Control, Engine, Request};
use axml_functions::output::{Style, Writer};
use axml_net::{Config, Network};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (runtime, home) = (tokio::runtime::Runtime::new()?, tempfile::tempdir()?);
    let config = Config { dir: home.path().into(), name: Some("embedded".parse()?), ..Config::default() };
    let network = runtime.block_on(Network::start(config))?;
    let engine = {
        let _inside = runtime.enter();
        Engine::start(Documents::open(home.path(), network.clone())?, network)
    };

    engine.register("shout", &["text"], |params| {
        let text = params.get_str("text").cloned().unwrap_or_default().atomize_one()?;
        Ok(text.to_str().to_uppercase().into())
    })?;
    engine.register_aggregate(
        "median",
        |numbers: &mut Vec<f64>, value| {
            numbers.push(value.number());
            Ok(())
        },
        |mut numbers| {
            numbers.sort_by(f64::total_cmp);
            Ok(numbers.get(numbers.len() / 2).copied().into())
        },
    )?;

    let query =
        r#"axml:call("shout", map { "text": "median" }), axml:call("median", map { "values": (9, 1, 4) })"#;
    let mut output = Writer::new(std::io::stdout(), Style::Xml);
    engine.query(&Request::new(query), &mut output, Control::default())?;
    output.finish()?;
    engine.documents().close();
    Ok(())
}
