//! A scripted HTTP server on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// A request as the server saw it.
#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    /// The path and the query.
    pub target: String,
    /// The header lines, in lower case.
    pub head: String,
    pub body: String,
}

/// One request being answered.
pub struct Visit {
    pub seen: Seen,
    pub stream: TcpStream,
    log: Arc<Mutex<Vec<Seen>>>,
}

impl Visit {
    /// The decoded value of a field of the query.
    pub fn field(&self, name: &str) -> Option<String> {
        let query = self.seen.target.split_once('?')?.1;
        url::form_urlencoded::parse(query.as_bytes())
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.into())
    }

    pub fn path(&self) -> &str {
        self.seen.target.split('?').next().unwrap_or_default()
    }

    /// How often this target has been asked for, this time included.
    pub fn times(&self) -> usize {
        self.log.lock().unwrap().iter().filter(|seen| seen.target == self.seen.target).count()
    }

    /// Holds the reply back until the requests so far satisfy a test. Tells whether they came to.
    pub fn hold_until(&self, holds: impl Fn(&[Seen]) -> bool) -> bool {
        let started = Instant::now();
        while !holds(&self.log.lock().unwrap()) {
            if started.elapsed() > Duration::from_secs(20) {
                return false;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        true
    }

    /// `headers` are whole lines.
    pub fn reply(mut self, status: u16, headers: &[&str], body: impl AsRef<[u8]>) {
        let (body, headers) =
            (body.as_ref(), headers.iter().fold(String::new(), |all, line| all + line + "\r\n"));
        let head = format!(
            "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n",
            body.len()
        );
        _ = self.stream.write_all(&[head.as_bytes(), body].concat());
    }

    pub fn xml(self, body: impl AsRef<[u8]>) {
        self.reply(200, &["Content-Type: application/xml"], body);
    }
}

/// Serves until it is dropped.
pub struct Server {
    address: SocketAddr,
    log: Arc<Mutex<Vec<Seen>>>,
    stopped: Arc<AtomicBool>,
}

impl Server {
    pub fn start(answer: impl Fn(Visit) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Self { address: listener.local_addr().unwrap(), log: Arc::default(), stopped: Arc::default() };
        let (log, stopped, answer) = (server.log.clone(), server.stopped.clone(), Arc::new(answer));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !stopped.load(Ordering::SeqCst)) {
                let (log, answer) = (log.clone(), answer.clone());
                std::thread::spawn(move || {
                    let Some(seen) = read(&stream) else { return };
                    log.lock().unwrap().push(seen.clone());
                    answer(Visit { seen, stream, log });
                });
            }
        });
        server
    }

    /// `HOST:PORT`.
    pub fn host(&self) -> String {
        self.address.to_string()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// The requests since the last time.
    pub fn take(&self) -> Vec<Seen> {
        std::mem::take(&mut self.log.lock().unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        _ = TcpStream::connect(self.address);
    }
}

fn read(stream: &TcpStream) -> Option<Seen> {
    let mut reader = BufReader::new(stream);
    let lines: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let (mut start, head) = (lines.first()?.split(' '), lines[1..].join("\n").to_lowercase());
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = String::new();
    reader.take(length.unwrap_or(0)).read_to_string(&mut body).ok()?;
    Some(Seen { method: start.next()?.into(), target: start.next()?.into(), head, body })
}
