//! The clients of `clients.py`, which compiles this file and hands it sockets that are signed in.
//!
//! `load PROTOCOL SECONDS SCRIPT SOCKET...` sends on each socket one request after another, and
//! checks every answer. It prints the requests a second, then the median and 99th percentile in ms.
//! The script holds requests and their answers in turn, each ended by the byte 0xFF.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::fd::FromRawFd;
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

/// How long each request took.
fn client(
    mut socket: TcpStream,
    framing: Framing,
    cases: &[Case],
    first: usize,
    end: Instant,
) -> Vec<Duration> {
    let (mut request, mut reply, mut times) = (Vec::new(), vec![0; 1 << 16], Vec::new());
    for (serial, case) in (first << 24..).zip(cases.iter().cycle().skip(first)) {
        request.clear();
        request.extend(case.request);
        if let Some(at) = case.serial_at {
            write!(&mut request[at..], "{serial:012}").expect("room for the number");
        }
        let (start, mut filled) = (Instant::now(), 0);
        if start >= end {
            break;
        }
        socket.write_all(&request).expect("an open connection");
        let answer = loop {
            let count = socket.read(&mut reply[filled..]).expect("an open connection");
            assert!(count > 0, "the reply ended early");
            filled += count;
            if let Some(answer) = framing(&reply[..filled]) {
                break answer;
            }
        };
        times.push(start.elapsed());
        assert!(answer == case.answer, "a wrong answer: {}", String::from_utf8_lossy(&reply[..filled]));
    }
    times
}

fn main() {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [protocol, seconds, script, sockets @ ..] = &arguments[..] else { panic!("run clients.py") };
    let framing: Framing = if protocol == "http" { http } else { basex };
    let script = fs::read(script).expect("a script");
    let parts: Vec<_> = script.split(|byte| *byte == 0xFF).collect();
    let cases: Vec<_> = parts
        .chunks_exact(2)
        .map(|pair| Case { request: pair[0], serial_at: find(pair[0], SERIAL), answer: pair[1] })
        .collect();
    let start = Instant::now();
    let end = start + Duration::from_secs_f64(seconds.parse().expect("seconds"));
    let mut times: Vec<_> = thread::scope(|scope| {
        let spawn = |(index, socket): (usize, &String)| {
            // SAFETY: the parent opened this socket for this process, and names it once.
            let socket = unsafe { TcpStream::from_raw_fd(socket.parse().expect("a descriptor")) };
            let (cases, first) = (&cases, index * cases.len() / sockets.len());
            scope.spawn(move || client(socket, framing, cases, first, end))
        };
        let clients: Vec<_> = sockets.iter().enumerate().map(spawn).collect();
        clients.into_iter().flat_map(|client| client.join().expect("right answers")).collect()
    });
    let rate = times.len() as f64 / start.elapsed().as_secs_f64();
    times.sort();
    let percentile = |share: usize| times[times.len() * share / 100].as_secs_f64() * 1e3;
    println!("{rate} {} {}", percentile(50), percentile(99));
}
