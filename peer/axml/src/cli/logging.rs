//! A peer's log, as text or as one JSON object a line.

use std::time::SystemTime;
use std::{fmt, io};

use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Libraries log the routine of connections, which would drown the peer's own messages.
pub fn start(level: Level, format: Format) {
    let ours = Targets::new().with_target("axml", level).with_default(Level::ERROR);
    let layer = tracing_subscriber::fmt::layer().with_target(false).with_writer(io::stderr);
    let layer = match format {
        Format::Text => layer.boxed(),
        Format::Json => layer.event_format(JsonLines).boxed(),
    };
    tracing_subscriber::registry().with(layer).with(ours).init();
}

struct JsonLines;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N>
    for JsonLines
{
    fn format_event(&self, _: &FmtContext<'_, S, N>, mut out: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let mut fields = Fields(Map::new());
        event.record(&mut fields);
        fields.set("time", humantime::format_rfc3339_millis(SystemTime::now()).to_string());
        fields.set("level", event.metadata().level().as_str().to_lowercase());
        fields.set("target", event.metadata().target());
        writeln!(out, "{}", Value::Object(fields.0))
    }
}

struct Fields(Map<String, Value>);

impl Fields {
    fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.to_owned(), value.into());
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field.name(), format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field.name(), value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set(field.name(), value);
    }
}
