//! The clients of `clients.py`, which compiles this file and hands it sockets that are signed in.
//!
//! `load PROTOCOL SECONDS THREADS SCRIPT SOCKET...` sends on each socket one request after another, and
//! checks every answer. It prints the requests a second, then the median and 99th percentile in ms.
//! The script holds requests and their answers in turn, each ended by the byte 0xFF.

use std::ffi::{c_int, c_short, c_ulong};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsRawFd, FromRawFd};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

/// Replaced in each request by a number of the same width, so that no text is sent twice.
const SERIAL: &[u8] = b"############";

/// Gives the answer in a reply, once the whole reply has arrived.
type Framing = fn(&[u8]) -> Option<&[u8]>;

fn find(bytes: &[u8], part: &[u8]) -> Option<usize> {
    bytes.windows(part.len()).position(|window| window == part)
}

fn http(reply: &[u8]) -> Option<&[u8]> {
    let (head, body) = reply.split_at(find(reply, b"\r\n\r\n")? + 4);
    let head = str::from_utf8(head).expect("a head in ASCII");
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    body.get(..length.expect("a short answer"))
}

/// The answer, a message and a status.
fn basex(reply: &[u8]) -> Option<&[u8]> {
    let mut parts = reply.splitn(3, |byte| *byte == 0);
    let answer = parts.next();
    parts.nth(1).filter(|status| !status.is_empty()).and(answer)
}

struct Case<'a> {
    request: &'a [u8],
    serial_at: Option<usize>,
    answer: &'a [u8],
}

struct Client {
    socket: TcpStream,
    /// That of its latest request, which also decides its case.
    serial: usize,
    sent: Instant,
    reply: Vec<u8>,
}

impl Client {
    fn case<'a>(&self, cases: &'a [Case]) -> &'a Case<'a> {
        &cases[self.serial % cases.len()]
    }

    fn send(&mut self, cases: &[Case], request: &mut Vec<u8>) {
        self.serial += 1;
        self.case(cases).request.clone_into(request);
        if let Some(at) = self.case(cases).serial_at {
            write!(&mut request[at..], "{:012}", self.serial).expect("room for the number");
        }
        self.sent = Instant::now();
        self.socket.write_all(request).expect("an open connection");
    }

    /// Reads once, and says whether the reply is whole.
    fn receive(&mut self, framing: Framing, cases: &[Case], buffer: &mut [u8]) -> bool {
        let count = self.socket.read(buffer).expect("an open connection");
        assert!(count > 0, "the reply ended early");
        self.reply.extend(&buffer[..count]);
        let Some(answer) = framing(&self.reply) else { return false };
        assert!(
            answer == self.case(cases).answer,
            "a wrong answer: {}",
            String::from_utf8_lossy(&self.reply)
        );
        self.reply.clear();
        true
    }
}

#[repr(C)]
struct Watched {
    descriptor: c_int,
    wanted: c_short,
    found: c_short,
}

const READABLE: c_short = 1;

unsafe extern "C" {
    fn poll(watched: *mut Watched, count: c_ulong, milliseconds: c_int) -> c_int;
}

/// How long each request of some clients took.
fn drive(clients: &mut [Client], framing: Framing, cases: &[Case], end: Instant) -> Vec<Duration> {
    let (mut request, mut buffer, mut times) = (Vec::new(), vec![0; 1 << 16], Vec::new());
    let watch = |client: &Client| Watched {
        descriptor: client.socket.as_raw_fd(),
        wanted: READABLE,
        found: READABLE,
    };
    let mut watched: Vec<_> = clients.iter().map(watch).collect();
    clients.iter_mut().for_each(|client| client.send(cases, &mut request));
    while watched.iter().any(|it| it.descriptor >= 0) {
        // A lone client waits in its read.
        if clients.len() > 1 {
            // SAFETY: the pointer and the count are those of a vector.
            assert!(unsafe { poll(watched.as_mut_ptr(), watched.len() as c_ulong, -1) } > 0);
        }
        for (client, watched) in clients.iter_mut().zip(&mut watched) {
            if watched.found != 0 && client.receive(framing, cases, &mut buffer) {
                let now = Instant::now();
                times.push(now - client.sent);
                if now < end { client.send(cases, &mut request) } else { watched.descriptor = -1 }
            }
        }
    }
    times
}

fn main() {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [protocol, seconds, threads, script, sockets @ ..] = &arguments[..] else { panic!("run clients.py") };
    let framing: Framing = if protocol == "http" { http } else { basex };
    let script = fs::read(script).expect("a script");
    let parts: Vec<_> = script.split(|byte| *byte == 0xFF).collect();
    let cases: Vec<_> = parts
        .chunks_exact(2)
        .map(|pair| Case { request: pair[0], serial_at: find(pair[0], SERIAL), answer: pair[1] })
        .collect();
    let start = Instant::now();
    let end = start + Duration::from_secs_f64(seconds.parse().expect("seconds"));
    let client = |(index, socket): (usize, &String)| Client {
        // SAFETY: the parent opened this socket for this process, and names it once.
        socket: unsafe { TcpStream::from_raw_fd(socket.parse().expect("a descriptor")) },
        serial: (index << 24) + index * cases.len() / sockets.len(),
        sent: start,
        reply: Vec::new(),
    };
    let mut clients: Vec<_> = sockets.iter().enumerate().map(client).collect();
    let shares = clients.chunks_mut(sockets.len().div_ceil(threads.parse().expect("a number of threads")));
    let mut times: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> =
            shares.map(|share| scope.spawn(|| drive(share, framing, &cases, end))).collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("right answers")).collect()
    });
    let rate = times.len() as f64 / start.elapsed().as_secs_f64();
    times.sort();
    let percentile = |share: usize| times[times.len() * share / 100].as_secs_f64() * 1e3;
    println!("{rate} {} {}", percentile(50), percentile(99));
}
