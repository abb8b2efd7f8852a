//! How commands call a peer.

use std::io::{self, BufRead, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll};

use anyhow::{Context as _, Result, anyhow};
use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::{HeaderMap, Method, Request};
use percent_encoding::percent_decode;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::driver::{Arriving, Driver};
use super::failure::Envelope;
use super::{ERROR, Failure, MISSING, STALE, escape};
use crate::peer::{API_FILE, Api, has_died};

/// A request under construction.
pub struct Call {
    method: Method,
    target: String,
    headers: Vec<(&'static str, String)>,
    body: Upload,
    doing: Option<&'static str>,
}

impl Call {
    /// `path` is escaped here, so it may hold any name.
    pub fn new(method: Method, path: &str) -> Self {
        Self {
            method,
            target: escape(path),
            headers: Vec::new(),
            body: Upload::Whole(Bytes::new()),
            doing: None,
        }
    }

    pub fn get(path: &str) -> Self {
        Self::new(Method::GET, path)
    }

    pub fn put(path: &str) -> Self {
        Self::new(Method::PUT, path)
    }

    pub fn post(path: &str) -> Self {
        Self::new(Method::POST, path)
    }

    pub fn delete(path: &str) -> Self {
        Self::new(Method::DELETE, path)
    }

    /// Adds a parameter to the URL, unless it is `None`.
    pub fn parameter(mut self, name: &str, value: Option<impl ToString>) -> Self {
        if let Some(value) = value {
            let joint = if self.target.contains('?') { '&' } else { '?' };
            self.target += &format!("{joint}{name}={}", escape(&value.to_string()));
        }
        self
    }

    pub fn flag(self, name: &str, set: bool) -> Self {
        self.parameter(name, set.then_some(true))
    }

    /// Adds a header, unless it is `None`.
    pub fn header(mut self, name: &'static str, value: Option<impl ToString>) -> Self {
        self.headers.extend(value.map(|value| (name, value.to_string())));
        self
    }

    pub fn json(self, value: &impl Serialize) -> Self {
        let body = Upload::Whole(serde_json::to_vec(value).expect("a request is plain data").into());
        Self { body, ..self }.header("content-type", Some("application/json"))
    }

    /// Says what is going on for as long as the call takes.
    pub fn slow(self, doing: &'static str) -> Self {
        Self { doing: Some(doing), ..self }
    }

    /// Sends the body as it is read.
    pub fn upload(self, reader: impl Read + Send + 'static) -> Self {
        Self { body: Upload::Streamed(Box::new(reader)), ..self }
    }
}

enum Upload {
    Whole(Bytes),
    Streamed(Box<dyn Read + Send>),
}

impl Body for Upload {
    type Data = Bytes;
    type Error = io::Error;

    /// Blocking is harmless: the thread has nothing else to do.
    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let chunk = match &mut *self {
            Upload::Whole(bytes) => std::mem::take(bytes),
            Upload::Streamed(reader) => {
                const SIZE: usize = 256 * 1024;
                let mut chunk = Vec::with_capacity(SIZE);
                reader.take(SIZE as u64).read_to_end(&mut chunk)?;
                chunk.into()
            }
        };
        Poll::Ready((!chunk.is_empty()).then(|| Ok(Frame::data(chunk))))
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Upload::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Upload::Streamed(_) => SizeHint::default(),
        }
    }
}

/// One connection to a peer. A refusal comes back as an error that holds a [`Failure`].
pub struct Client {
    /// Shutting it down ends a call from another thread.
    pub socket: TcpStream,
    driver: Driver,
    sender: SendRequest<Upload>,
    host: String,
    token: String,
}

impl Client {
    /// Connects to the peer that runs in `dir`.
    pub fn connect(dir: &Path) -> Result<Self> {
        let absent =
            || format!("no peer is running in {0}; `axml serve --dir {0}` starts one", dir.display());
        let file = dir.join(API_FILE);
        let api = match std::fs::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(anyhow!(absent())),
            _ if has_died(dir) => return Err(anyhow!(absent())),
            read => read.with_context(|| format!("cannot read {}", file.display()))?,
        };
        let api: Api =
            serde_json::from_slice(&api).with_context(|| format!("cannot read {}", file.display()))?;
        let host = api.url.trim_start_matches("http://").to_owned();
        let socket = TcpStream::connect(&host).with_context(absent)?;
        let (mut driver, driven) = Driver::new(socket.try_clone()?)?;
        let (sender, connection) = driver.wait(handshake(driven))?;
        driver.attach(connection);
        Ok(Self { socket, driver, sender, host, token: api.token })
    }

    /// Copies the answer to `out` as it arrives, and warns if it is stale or partial.
    pub fn stream(&mut self, call: Call, out: &mut dyn Write) -> Result<HeaderMap> {
        let _spinner = call.doing.map(crate::progress::waiting);
        let mut request = Request::builder()
            .method(call.method)
            .uri(call.target)
            .header("host", &self.host)
            .header("authorization", format!("Bearer {}", self.token))
            .header("te", "trailers")
            .header(ERROR, "trailer");
        for (name, value) in call.headers {
            request = request.header(name, value);
        }
        let request = request.body(call.body)?;
        let response = self.driver.wait(async {
            self.sender.ready().await?;
            self.sender.send_request(request).await
        });
        let (head, body) = response.context("the request to the peer broke off")?.into_parts();
        let mut body = Arriving::new(body);
        let mut reader = body.reader(&mut self.driver);
        if !head.status.is_success() {
            let mut text = Vec::new();
            reader.read_to_end(&mut text)?;
            return Err(refusal(&text, head.status.as_u16()));
        }
        while let chunk @ [_, ..] = reader.fill_buf().context("the peer's answer is incomplete")? {
            let length = chunk.len();
            out.write_all(chunk)?;
            reader.consume(length);
        }
        out.flush()?;
        let mut fields = head.headers;
        fields.extend(body.trailers);
        let field = |name| fields.get(name).map(|value| percent_decode(value.as_bytes()).decode_utf8_lossy());
        if let Some(names) = field(STALE) {
            eprintln!("warning: the owner is away, so this may be stale: {names}");
        }
        if let Some(names) = field(MISSING) {
            eprintln!("warning: this partial answer lacks: {names}");
        }
        match field(ERROR) {
            Some(failure) => Err(refusal(failure.as_bytes(), 500)),
            None => Ok(fields),
        }
    }

    /// [`Self::stream`] to standard output.
    pub fn print(&mut self, call: Call) -> Result<()> {
        self.stream(call, &mut io::stdout().lock()).map(drop)
    }

    /// Makes a call whose answer does not matter.
    pub fn send(&mut self, call: Call) -> Result<()> {
        self.stream(call, &mut io::sink()).map(drop)
    }

    /// Makes a call whose answer is JSON.
    pub fn fetch<T: DeserializeOwned>(&mut self, call: Call) -> Result<T> {
        let mut answer = Vec::new();
        self.stream(call, &mut answer)?;
        serde_json::from_slice(&answer)
            .context("the peer's answer is not understood; is it another version of axml?")
    }
}

fn refusal(body: &[u8], status: u16) -> anyhow::Error {
    match serde_json::from_slice::<Envelope<Failure>>(body) {
        Ok(envelope) => Failure { status, ..envelope.error }.into(),
        Err(_) => anyhow!("the peer answered with status {status}"),
    }
}
