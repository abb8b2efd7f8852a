//! One request and its answer, as a route sees them.

use std::io::{self, Read, Write};
use std::pin::Pin;
use std::str::FromStr;
use std::sync::Arc;
use std::task::{Context, Poll};

use axml_engine::Control;
use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::header::{HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Request, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use super::activity::{RouteKey, Task};
use super::driver::{Arriving, BodyReader, Driver};
use super::failure::BUSY;
use super::{ERROR, Failure, MISSING, STALE, escape};

/// An answer up to this size goes out in one write, and can still become an error status.
const CHUNK: usize = 64 * 1024;
/// The most that a query, a service or any other body that is held whole may take.
const MAX_TEXT: u64 = 64 << 20;

pub const NDJSON: &str = "application/x-ndjson";

type Piece = io::Result<Frame<Bytes>>;

pub enum Answer {
    Whole(Bytes),
    Streamed(mpsc::Receiver<Piece>),
}

impl Body for Answer {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Piece>> {
        match &mut *self {
            Answer::Whole(bytes) => {
                Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(std::mem::take(bytes)))))
            }
            Answer::Streamed(pieces) => pieces.poll_recv(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Answer::Whole(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Answer::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Answer::Streamed(_) => SizeHint::default(),
        }
    }
}

pub type Reply = oneshot::Sender<Response<Answer>>;

/// A route reads the request from this, and writes its answer into it. Writing blocks while the
/// client is behind, and fails once it has gone.
pub struct Exchange<'a> {
    pub(super) request: Parts,
    pub(super) name: String,
    body: Arriving,
    driver: &'a mut Driver,
    runtime: &'a Handle,
    task: Arc<Task>,
    /// Empty until a route has been found.
    pub(super) route: RouteKey,
    pub(super) status: StatusCode,
    /// Headers until the answer is under way, then trailers.
    fields: HeaderMap,
    buffer: Vec<u8>,
    reply: Option<Reply>,
    stream: Option<mpsc::Sender<Piece>>,
    lines: bool,
    mid_line: bool,
}

impl<'a> Exchange<'a> {
    pub(super) fn new(
        request: Request<Incoming>,
        reply: Reply,
        driver: &'a mut Driver,
        runtime: &'a Handle,
        task: Arc<Task>,
    ) -> Self {
        let (request, body) = request.into_parts();
        Self {
            request,
            name: String::new(),
            body: Arriving::new(body),
            driver,
            runtime,
            task,
            route: ("", ""),
            status: StatusCode::OK,
            fields: HeaderMap::new(),
            buffer: Vec::new(),
            reply: Some(reply),
            stream: None,
            lines: false,
            mid_line: false,
        }
    }

    /// What follows the route's prefix in the path, decoded.
    pub fn name(&self) -> String {
        self.name.clone()
    }

    /// Cancelled when the client goes away.
    pub fn control(&self) -> Control {
        self.task.control.clone()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.request.headers.get(name)?.to_str().ok()
    }

    /// A parameter of the URL's query string.
    pub fn parameter<T: FromStr<Err: std::fmt::Display>>(&self, name: &str) -> Result<Option<T>, Failure> {
        let mut pairs = form_urlencoded::parse(self.request.uri.query().unwrap_or_default().as_bytes());
        let value = pairs.find(|(key, _)| key == name).map(|(_, value)| value.parse());
        value.transpose().map_err(|error| Failure::bad_request(format!("the parameter {name}: {error}")))
    }

    /// Whether the URL has `?name` or `?name=true`.
    pub fn flag(&self, name: &str) -> Result<bool, Failure> {
        match self.parameter::<String>(name)?.as_deref() {
            Some("") => Ok(true),
            _ => Ok(self.parameter(name)?.unwrap_or(false)),
        }
    }

    pub fn body(&mut self) -> BodyReader<'_> {
        self.body.reader(self.driver)
    }

    pub fn bytes(&mut self) -> Result<Vec<u8>, Failure> {
        let mut bytes = Vec::new();
        if self.body().take(MAX_TEXT + 1).read_to_end(&mut bytes)? as u64 > MAX_TEXT {
            return Err(Failure::new(413, "axml:limit", "the body is larger than the limit of 64 MiB"));
        }
        Ok(bytes)
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> Result<T, Failure> {
        let bytes = Bytes::from(self.bytes()?);
        self.task.body.get_or_init(|| (self.request.uri.path().to_owned(), bytes.clone()));
        serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes)).map_err(|error| {
            Failure::bad_request(format!("the body is not the JSON that this route takes: {error}"))
        })
    }

    /// Lets what has been flushed go out, and then waits for something else.
    pub fn wait<T>(&mut self, work: impl Future<Output = T>) -> T {
        self.driver.drain(self.task.patience());
        self.runtime.block_on(work)
    }

    pub fn set_status(&mut self, status: StatusCode) {
        self.status = status;
    }

    /// `name` is in lower case. Put text from users through [`escape`] first.
    pub fn set_header(&mut self, name: &'static str, value: &str) {
        self.lines |= name == "content-type" && value.starts_with(NDJSON);
        if let Ok(value) = HeaderValue::from_str(value) {
            self.fields.insert(HeaderName::from_static(name), value);
        }
    }

    /// Answers with one JSON value.
    pub fn reply(&mut self, value: &impl Serialize) -> Result<(), Failure> {
        self.set_header("content-type", "application/json");
        self.write_line(value)
    }

    pub fn write_line(&mut self, value: &impl Serialize) -> Result<(), Failure> {
        serde_json::to_writer(&mut *self, value).map_err(io::Error::from)?;
        Ok(self.write_all(b"\n")?)
    }

    /// Ends the answer, as far as it can still be changed, according to how the route ended.
    pub(super) fn finish(mut self, outcome: Result<(), Failure>) {
        if self.reply.is_none() {
            // An error here means that the client has gone.
            let _ = self.finish_stream(outcome);
            return;
        }
        if let Err(failure) = outcome {
            self.status = StatusCode::from_u16(failure.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
            for name in [STALE, MISSING, "etag"] {
                self.fields.remove(name);
            }
            self.set_header("content-type", "application/json");
            if failure.code == BUSY {
                self.set_header("retry-after", "1");
            }
            self.buffer = failure.to_line().into_bytes();
            // Many clients read no answer until they have sent everything.
            let patience = if self.status == StatusCode::UNAUTHORIZED { 0 } else { u64::MAX };
            if self.header("expect").is_none() || self.body.has_begun() {
                let _ = io::copy(&mut self.body().take(patience), &mut io::sink());
            }
        }
        let whole = std::mem::take(&mut self.buffer);
        self.respond(Answer::Whole(whole.into()));
    }

    fn finish_stream(&mut self, outcome: Result<(), Failure>) -> io::Result<()> {
        self.flush()?;
        match outcome {
            Ok(()) => {}
            Err(failure)
                if self.header(ERROR) == Some("trailer") && self.header("te") == Some("trailers") =>
            {
                let short =
                    Failure { report: failure.report.filter(|report| report.len() < 2000), ..failure };
                let short = Failure { message: short.message.chars().take(600).collect(), ..short };
                self.set_header(ERROR, &escape(&short.to_line()));
            }
            Err(failure) if self.lines => {
                let line = if self.mid_line { "\n" } else { "" }.to_owned() + &failure.to_line();
                self.send(Ok(Frame::data(line.into())))?;
            }
            Err(failure) => return self.send(Err(io::Error::other(failure))),
        }
        let trailers = std::mem::take(&mut self.fields);
        if trailers.is_empty() { Ok(()) } else { self.send(Ok(Frame::trailers(trailers))) }
    }

    fn respond(&mut self, answer: Answer) {
        let mut response = Response::new(answer);
        *response.status_mut() = self.status;
        *response.headers_mut() = std::mem::take(&mut self.fields);
        if let Some(reply) = self.reply.take() {
            let _ = reply.send(response);
        }
    }

    fn send(&mut self, piece: Piece) -> io::Result<()> {
        if self.stream.is_none() {
            let (stream, pieces) = mpsc::channel(1);
            self.set_header("trailer", &[STALE, MISSING, ERROR].join(", "));
            self.respond(Answer::Streamed(pieces));
            self.stream = Some(stream);
        }
        let sent = self
            .stream
            .as_ref()
            .is_some_and(|stream| self.driver.wait_while(stream.send(piece), self.task.patience()).is_ok());
        if sent { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
    }
}

impl Write for Exchange<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() >= CHUNK {
            self.flush()?;
        }
        let taken = &bytes[..bytes.len().min(2 * CHUNK - self.buffer.len())];
        self.buffer.extend_from_slice(taken);
        Ok(taken.len())
    }

    /// Sends what has been written, after which the status and headers are fixed.
    fn flush(&mut self) -> io::Result<()> {
        let Some(last) = self.buffer.last() else { return Ok(()) };
        self.mid_line = *last != b'\n';
        let chunk = std::mem::replace(&mut self.buffer, Vec::with_capacity(2 * CHUNK));
        self.send(Ok(Frame::data(chunk.into())))
    }
}
