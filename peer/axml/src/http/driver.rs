//! Runs one hyper connection from blocking code, on the caller's own thread.
//!
//! No runtime stands between the two, so a small request costs three system calls: wait, read and write.

use std::future::poll_fn;
use std::io::{self, BufRead, IoSlice, Read, Write};
use std::net::Shutdown;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use bytes::{Buf, Bytes};
use hyper::HeaderMap;
use hyper::body::{Body, Incoming};
use hyper::rt::ReadBufCursor;
use mio::net::TcpStream;
use mio::{Events, Interest, Registry, Token};
#[cfg(unix)]
use {mio::unix::SourceFd, std::os::fd::AsRawFd};

/// How often a wait asks whether to go on.
const PATIENCE_CHECK: Duration = Duration::from_secs(1);
const MAX_READ: usize = 128 * 1024;

/// What is known of a socket since its last event.
struct Readiness {
    can_read: AtomicBool,
    /// No further event will tell of the end, so reading never waits again.
    has_ended: AtomicBool,
    is_full: AtomicBool,
}

/// What an event says of a socket.
#[derive(Clone, Copy, Default)]
pub struct Change {
    can_read: bool,
    has_ended: bool,
}

impl From<&mio::event::Event> for Change {
    fn from(event: &mio::event::Event) -> Self {
        Self { can_read: event.is_readable(), has_ended: event.is_read_closed() || event.is_error() }
    }
}

/// A socket for hyper. It wakes nobody: its driver polls again after each event.
pub struct Socket {
    stream: Arc<TcpStream>,
    readiness: Arc<Readiness>,
    /// hyper lends only memory that safe code cannot read into. This grows when a read fills it.
    buffer: Vec<u8>,
}

fn unless_blocked<T>(outcome: io::Result<T>) -> Poll<io::Result<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Poll::Pending,
        outcome => Poll::Ready(outcome),
    }
}

impl hyper::rt::Read for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        mut into: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { stream, readiness, buffer } = self.get_mut();
        let Readiness { can_read, has_ended, .. } = &**readiness;
        if !can_read.load(Relaxed) && !has_ended.load(Relaxed) {
            return Poll::Pending;
        }
        let size = into.remaining().min(buffer.len());
        let read = unless_blocked((&**stream).read(&mut buffer[..size]));
        // On Linux, a short read has emptied the socket, and more data will raise an event.
        can_read.store(
            matches!(read, Poll::Ready(Ok(count)) if count == size || cfg!(not(target_os = "linux"))),
            Relaxed,
        );
        read.map_ok(|count| {
            into.put_slice(&buffer[..count]);
            if count == buffer.len() {
                buffer.resize(MAX_READ.min(4 * count), 0);
            }
        })
    }
}

impl hyper::rt::Write for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = unless_blocked((&*self.stream).write_vectored(slices));
        self.readiness.is_full.store(written.is_pending(), Relaxed);
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.stream.shutdown(Shutdown::Write))
    }
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// The connection moves only during a wait. Between waits the thread is free to block.
pub struct Driver {
    connection: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
    pub stream: Arc<TcpStream>,
    readiness: Arc<Readiness>,
    poll: mio::Poll,
    events: Events,
    woken: Arc<Woken>,
    waker: Waker,
}

impl Driver {
    pub fn new(socket: std::net::TcpStream) -> io::Result<(Self, Socket)> {
        socket.set_nodelay(true)?;
        socket.set_nonblocking(true)?;
        let (mut stream, poll) = (TcpStream::from_std(socket), mio::Poll::new()?);
        poll.registry().register(&mut stream, Token(0), Interest::READABLE | Interest::WRITABLE)?;
        let readiness =
            Arc::new(Readiness { can_read: true.into(), has_ended: false.into(), is_full: false.into() });
        let (stream, woken) = (Arc::new(stream), Arc::<Woken>::default());
        let socket = Socket { stream: stream.clone(), readiness: readiness.clone(), buffer: vec![0; 4096] };
        let (events, waker) = (Events::with_capacity(2), woken.clone().into());
        Ok((Self { connection: None, stream, readiness, poll, events, woken, waker }, socket))
    }

    /// hyper reports a connection's errors to its requests and bodies too, so they are dropped here.
    pub fn attach(&mut self, connection: impl Future + Send + 'static) {
        self.connection = Some(Box::pin(async { drop(connection.await) }));
    }

    /// Runs `work`, which must wait for nothing but this connection. What it queued then goes out.
    pub fn wait<T>(&mut self, work: impl Future<Output = T>) -> T {
        self.wait_while(work, |_| true)
    }

    /// [`Self::wait`], which closes the connection once `is_patient` is false. `work` must then end.
    /// `is_patient` is told whether the other end has been still for a second.
    pub fn wait_while<T>(&mut self, work: impl Future<Output = T>, is_patient: impl Fn(bool) -> bool) -> T {
        let mut work = pin!(work);
        loop {
            match self.attempt(work.as_mut()) {
                Some(outcome) => return outcome,
                None => self.await_event(&is_patient),
            }
        }
    }

    /// [`Self::wait`], which gives up where it would have to wait.
    pub fn attempt<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        loop {
            self.woken.0.store(false, Relaxed);
            let outcome = work.as_mut().poll(&mut Context::from_waker(&self.waker));
            self.turn();
            match outcome {
                Poll::Ready(outcome) => return Some(outcome),
                Poll::Pending if self.woken.0.load(Relaxed) => {}
                Poll::Pending => return None,
            }
        }
    }

    /// Has another poll told of what there is to read, so that its owner can [`Self::note`] that.
    pub fn report_to(&self, registry: &Registry, token: Token) -> io::Result<()> {
        cfg_select! {
            unix => registry.register(&mut SourceFd(&self.stream.as_raw_fd()), token, Interest::READABLE),
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    pub fn stop_reporting_to(&self, registry: &Registry) {
        #[cfg(unix)]
        let _ = registry.deregister(&mut SourceFd(&self.stream.as_raw_fd()));
    }

    pub fn note(&self, change: Change) {
        for (flag, is_set) in
            [(&self.readiness.can_read, change.can_read), (&self.readiness.has_ended, change.has_ended)]
        {
            flag.store(flag.load(Relaxed) || is_set, Relaxed);
        }
    }

    /// Waits until the system has taken all that is queued.
    pub fn drain(&mut self, is_patient: impl Fn(bool) -> bool) {
        loop {
            self.woken.0.store(false, Relaxed);
            self.turn();
            if self.woken.0.load(Relaxed) {
                continue;
            }
            if self.connection.is_none() || !self.readiness.is_full.load(Relaxed) {
                return;
            }
            self.await_event(&is_patient);
        }
    }

    fn turn(&mut self) {
        let cx = &mut Context::from_waker(&self.waker);
        // Dropping the connection wakes whatever still waits on it.
        self.connection.take_if(|connection| connection.as_mut().poll(cx).is_ready());
    }

    fn await_event(&mut self, is_patient: impl Fn(bool) -> bool) {
        let waited = self.poll.poll(&mut self.events, Some(PATIENCE_CHECK));
        self.events.iter().for_each(|event| self.note(event.into()));
        if waited.is_err_and(|error| error.kind() != io::ErrorKind::Interrupted)
            || !is_patient(self.events.is_empty())
        {
            self.connection = None;
        }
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
