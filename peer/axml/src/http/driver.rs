//! Runs one hyper connection from blocking code, on the caller's own thread.

use std::future::poll_fn;
use std::io::{self, BufRead, Read};
use std::pin::{Pin, pin};
use std::task::Poll;

use bytes::{Buf, Bytes};
use hyper::HeaderMap;
use hyper::body::{Body, Incoming};
use hyper_util::rt::TokioIo;
use tokio::runtime::Runtime;

pub type Socket = TokioIo<tokio::net::TcpStream>;

/// The connection moves only during [`Driver::wait`]. Between waits the thread is outside any
/// runtime, and free to block.
pub struct Driver {
    connection: Option<Pin<Box<dyn Future<Output = ()>>>>,
    runtime: Runtime,
}

impl Driver {
    pub fn new(socket: std::net::TcpStream) -> io::Result<(Self, Socket)> {
        socket.set_nodelay(true)?;
        socket.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
        let socket = runtime.block_on(async { tokio::net::TcpStream::from_std(socket) })?;
        Ok((Self { connection: None, runtime }, TokioIo::new(socket)))
    }

    /// hyper reports a connection's errors to its requests and bodies too, so they are dropped here.
    pub fn attach(&mut self, connection: impl Future + 'static) {
        self.connection = Some(Box::pin(async { drop(connection.await) }));
    }

    /// Runs `work`, and gives the connection a turn after it, so that what `work` queued goes out.
    pub fn wait<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        self.runtime.block_on(poll_fn(|cx| {
            let outcome = work.as_mut().poll(cx);
            if self
                .connection
                .as_mut()
                .is_some_and(|connection| connection.as_mut().poll(cx) == Poll::Ready(()))
            {
                // Dropping it wakes whatever still waits on it.
                self.connection = None;
            }
            outcome
        }))
    }
}

/// A body that is being received.
pub struct Arriving {
    body: Incoming,
    chunk: Bytes,
    begun: bool,
    pub trailers: HeaderMap,
}

impl Arriving {
    pub fn new(body: Incoming) -> Self {
        Self { body, chunk: Bytes::new(), begun: false, trailers: HeaderMap::new() }
    }

    /// Whether any of it has been asked for, which tells a client that awaits `100 Continue` to send.
    pub fn has_begun(&self) -> bool {
        self.begun
    }

    pub fn reader<'a>(&'a mut self, driver: &'a mut Driver) -> BodyReader<'a> {
        BodyReader { arriving: self, driver }
    }
}

/// Reads a body as it arrives. One that is cut short is an error, never an early end.
pub struct BodyReader<'a> {
    arriving: &'a mut Arriving,
    driver: &'a mut Driver,
}

impl BufRead for BodyReader<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let Arriving { body, chunk, begun, trailers } = &mut *self.arriving;
        *begun = true;
        while chunk.is_empty() && !body.is_end_stream() {
            let Some(frame) = self.driver.wait(poll_fn(|cx| Pin::new(&mut *body).poll_frame(cx))) else {
                break;
            };
            let frame = frame.map_err(|_| {
                io::Error::new(io::ErrorKind::ConnectionAborted, "the connection was cut midway")
            })?;
            match frame.into_data() {
                Ok(data) => *chunk = data,
                Err(other) => trailers.extend(other.into_trailers().unwrap_or_default()),
            }
        }
        Ok(chunk)
    }

    fn consume(&mut self, amount: usize) {
        self.arriving.chunk.advance(amount);
    }
}

impl Read for BodyReader<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(into)?;
        self.consume(count);
        Ok(count)
    }
}
