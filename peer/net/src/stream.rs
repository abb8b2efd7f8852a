//! Framed streams. A frame is a kind (one byte), a length (four bytes) and a body.

use std::future::Future;
use std::io;
use std::sync::Arc;
use std::time::Instant;

use bytes::{Buf, Bytes, BytesMut};
use futures::io::{ReadHalf, WriteHalf};
use futures::{AsyncReadExt, AsyncWriteExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::OwnedSemaphorePermit;

use crate::gauge::Flow;
use crate::link::{Lease, Link};
use crate::{Error, PeerName, PublicKey, Result};

/// The largest frame. Cut long answers into frames of about 64 KB, so that they stream.
pub const MAX_FRAME: usize = 1 << 30;

const DATA: u8 = 0;
const END: u8 = 1;
const FAIL: u8 = 2;
const HEADER: usize = 5;
const CHUNK: usize = 64 * 1024;
/// What yamux lets a stream send before the other end has granted anything.
pub(crate) const FREE_CREDIT: u64 = 256 * 1024;

/// Frames in both directions between two members, with back-pressure.
///
/// Dropping a stream (both halves) resets it: the other end's calls fail and its
/// [`Receiver::closed`] returns. The opener must keep the stream until it has an answer, or its
/// request may be discarded unread.
pub struct Stream {
    pub sender: Sender,
    pub receiver: Receiver,
}

impl Stream {
    pub(crate) fn new(raw: libp2p::Stream, link: Arc<Link>, permit: Option<OwnedSemaphorePermit>) -> Self {
        let (reader, writer) = raw.split();
        let lease = Arc::new(link.lease(permit));
        let sender =
            Sender { writer, link: link.clone(), buffer: Vec::new(), sent: 0, _lease: lease.clone() };
        let receiver = Receiver {
            reader,
            link,
            buffer: BytesMut::new(),
            filled: 0,
            received: 0,
            flow: Flow::default(),
            limit: MAX_FRAME,
            ended: false,
            _lease: lease,
        };
        Self { sender, receiver }
    }

    /// The member at the other end, as proven by its key.
    pub fn peer(&self) -> &PeerName {
        self.receiver.link.name()
    }

    pub fn key(&self) -> PublicKey {
        self.receiver.link.key
    }

    pub fn split(self) -> (Sender, Receiver) {
        (self.sender, self.receiver)
    }
}

/// The sending half. A call that is abandoned midway leaves it unusable.
pub struct Sender {
    writer: WriteHalf<libp2p::Stream>,
    link: Arc<Link>,
    buffer: Vec<u8>,
    sent: u64,
    _lease: Arc<Lease>,
}

impl Sender {
    /// Queues a frame, which goes out with the next `send`, `flush` or `finish`, or once 64 KB wait.
    pub async fn feed(&mut self, frame: &[u8]) -> Result<()> {
        self.frame(DATA, frame).await
    }

    pub async fn send(&mut self, frame: &[u8]) -> Result<()> {
        self.feed(frame).await?;
        self.flush().await
    }

    /// [`Self::send`] for a value, encoded by postcard.
    pub async fn send_message<T: Serialize + ?Sized>(&mut self, message: &T) -> Result<()> {
        let frame = postcard::to_stdvec(message).map_err(|error| self.link.misunderstood(error))?;
        self.send(&frame).await
    }

    /// Sends what is queued and the end frame: the other end's `recv` gives `None`.
    pub async fn finish(&mut self) -> Result<()> {
        self.frame(END, &[]).await?;
        self.flush().await
    }

    /// Ends the stream with an error: the other end's `recv` gives [`Error::Remote`].
    pub async fn fail(&mut self, message: &str) -> Result<()> {
        self.frame(FAIL, message.as_bytes()).await?;
        self.flush().await
    }

    pub async fn flush(&mut self) -> Result<()> {
        let mut queued = std::mem::take(&mut self.buffer);
        self.write(&queued).await?;
        queued.clear();
        self.buffer = queued;
        watched(&self.link, self.writer.flush()).await
    }

    async fn frame(&mut self, kind: u8, body: &[u8]) -> Result<()> {
        if body.len() > MAX_FRAME {
            return Err(self.link.misunderstood("it is larger than 1 GiB"));
        }
        self.buffer.push(kind);
        self.buffer.extend((body.len() as u32).to_le_bytes());
        let (head, rest) = body.split_at(body.len().min(2 * CHUNK));
        self.buffer.extend(head);
        if self.buffer.len() >= CHUNK {
            self.flush().await?;
            self.write(rest).await?;
        }
        Ok(())
    }

    async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        for chunk in bytes.chunks(CHUNK) {
            watched(&self.link, self.writer.write_all(chunk)).await?;
            self.sent += chunk.len() as u64;
            self.link.count_sent(chunk.len());
            if self.sent > FREE_CREDIT {
                self.link.pulse.heard();
            }
        }
        Ok(())
    }
}

/// The receiving half. Its calls may be abandoned, as in `select!`, without losing a frame.
pub struct Receiver {
    reader: ReadHalf<libp2p::Stream>,
    link: Arc<Link>,
    /// The first `filled` bytes have arrived; the rest is room.
    buffer: BytesMut,
    filled: usize,
    received: u64,
    flow: Flow,
    pub(crate) limit: usize,
    ended: bool,
    _lease: Arc<Lease>,
}

impl Receiver {
    /// The next frame, or `None` after the end frame. It waits as long as the peer shows life.
    pub async fn recv(&mut self) -> Result<Option<Bytes>> {
        let _waiting = self.link.waiting();
        self.recv_idle().await
    }

    /// [`Self::recv`] for a stream that may rightly be silent for long, such as a subscription.
    /// The peer is not probed meanwhile, so a frozen one takes up to a minute to notice.
    pub async fn recv_idle(&mut self) -> Result<Option<Bytes>> {
        while !self.ended {
            let Some((kind, body)) = self.take_frame()? else {
                self.fill().await?;
                continue;
            };
            match kind {
                DATA => return Ok(Some(body)),
                END => self.ended = true,
                FAIL => {
                    let message = String::from_utf8_lossy(&body).into_owned();
                    return Err(Error::Remote { peer: self.link.name().clone(), message });
                }
                _ => return Err(self.link.misunderstood("its kind is unknown")),
            }
        }
        Ok(None)
    }

    /// [`Self::recv`] for a value encoded by postcard, where the end of the stream would be an error.
    pub async fn expect_message<T: DeserializeOwned>(&mut self) -> Result<T> {
        let frame =
            self.recv().await?.ok_or_else(|| self.link.misunderstood("the stream ended before it"))?;
        self.decode(&frame)
    }

    pub fn decode<T: DeserializeOwned>(&self, frame: &[u8]) -> Result<T> {
        postcard::from_bytes(frame).map_err(|error| self.link.misunderstood(error))
    }

    /// A message, and what a newer version put after it, which an older one passes over.
    pub(crate) async fn expect_extended<T, U>(&mut self) -> Result<(T, Option<U>)>
    where
        T: DeserializeOwned,
        U: DeserializeOwned,
    {
        let frame = self.recv().await?.unwrap_or_default();
        let (message, rest) =
            postcard::take_from_bytes(&frame).map_err(|error| self.link.misunderstood(error))?;
        Ok((message, self.decode(rest).ok()))
    }

    /// Returns once the other end has dropped the stream or gone away, discarding what it sends.
    /// Work done for another peer races against this to be cancelled.
    pub async fn closed(&mut self) {
        while self.fill().await.is_ok() {
            self.filled = 0;
        }
    }

    /// Whether the next frame says that it is longer than `limit`.
    pub(crate) fn is_over_limit(&self) -> bool {
        self.header().is_some_and(|(_, length)| length > self.limit)
    }

    /// The kind and length of the next frame, once they have arrived.
    fn header(&self) -> Option<(u8, usize)> {
        let &[kind, length @ ..] = self.buffer[..self.filled].first_chunk::<HEADER>()?;
        Some((kind, u32::from_le_bytes(length) as usize))
    }

    fn take_frame(&mut self) -> Result<Option<(u8, Bytes)>> {
        let Some((kind, length)) = self.header() else { return Ok(None) };
        if length > self.limit {
            return Err(self.link.misunderstood("it is too large"));
        }
        if self.filled < HEADER + length {
            return Ok(None);
        }
        self.filled -= HEADER + length;
        self.buffer.advance(HEADER);
        Ok(Some((kind, self.buffer.split_to(length).freeze())))
    }

    /// Room grows with what has really arrived, never with what a header claims.
    async fn fill(&mut self) -> Result<()> {
        if self.buffer.len() == self.filled {
            let room = self.received.clamp(1024, 2 * CHUNK as u64) as usize;
            self.buffer.resize(self.filled + room, 0);
        }
        let count = until_closed(&self.link, self.reader.read(&mut self.buffer[self.filled..])).await?;
        if count == 0 {
            return Err(self.link.broken());
        }
        self.filled += count;
        self.received += count as u64;
        self.link.count_received(count);
        if let Some(rate) = self.flow.sample(self.received, Instant::now) {
            self.link.gauge.note_rate(rate);
        }
        Ok(())
    }
}

async fn watched<T>(link: &Arc<Link>, operation: impl Future<Output = io::Result<T>>) -> Result<T> {
    let _waiting = link.waiting();
    until_closed(link, operation).await
}

async fn until_closed<T>(link: &Link, operation: impl Future<Output = io::Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        done = operation => done.map_err(|_| link.broken()),
        () = link.closed.cancelled() => Err(link.broken()),
    }
}
