//! One request on the wire, with its redirects and retries.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use axml_xdm::{Error, Result};
use flate2::bufread::MultiGzDecoder;
use ureq::http::{self, Response, StatusCode};
use ureq::{Agent, Body};
use url::Url;

use crate::reply::Reply;
use crate::{Access, Limits, Request, Secret, failure};

const MAX_REDIRECTS: usize = 10;
/// A server that asks for a longer pause than this gets a failure instead.
const MAX_PAUSE: Duration = Duration::from_secs(60);
const GZIP: &[u8] = &[0x1F, 0x8B];
const NAP: Duration = Duration::from_millis(25);

/// What the sender of a request wants of it by now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interest {
    Needed,
    Guessed,
    Abandoned,
}

pub struct Transport {
    agent: Agent,
    access: Access,
    limits: Limits,
}

/// A failed attempt.
struct Setback {
    error: Error,
    /// The least pause before another attempt, if one may succeed.
    pause: Option<Duration>,
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self { error, pause: None }
    }
}

type Attempt<T> = std::result::Result<T, Setback>;

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

impl Transport {
    pub fn new(access: Access, limits: Limits) -> Self {
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but the network layer builds it already"
        )]
        let tls = ureq::tls::TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .tls_config(tls.build())
            .user_agent(concat!("axml/", env!("CARGO_PKG_VERSION")))
            .accept_encoding("gzip")
            .max_idle_connections(4 * limits.per_host)
            .max_idle_connections_per_host(limits.per_host);
        Self { agent: config.build().new_agent(), access, limits }
    }

    /// The secret that a request names, if the request may be sent at all.
    pub fn admit(&self, request: &Request) -> Result<Option<&Secret>> {
        self.access.check(&request.url)?;
        request.secret.as_ref().map(|name| self.access.secret(name, &request.url)).transpose()
    }

    /// `known` is an earlier reply, which the server may say still holds.
    pub fn send(
        &self,
        request: &Request,
        known: Option<&Reply>,
        interest: &dyn Fn() -> Interest,
    ) -> Result<Reply> {
        let (secret, mut retries) = (self.admit(request)?, 0);
        let outcome = loop {
            match self.attempt(request, secret, known, interest) {
                Err(Setback { pause: Some(pause), .. })
                    if retries < self.limits.retries
                        && !request.has_effects()
                        && interest() == Interest::Needed =>
                {
                    let back_off =
                        (self.limits.back_off * (1 << retries.min(8))).mul_f64(1.0 + fastrand::f64() / 2.0);
                    let until = Instant::now() + pause.max(back_off);
                    while Instant::now() < until && interest() != Interest::Abandoned {
                        std::thread::sleep(NAP.min(until.saturating_duration_since(Instant::now())));
                    }
                    retries += 1;
                }
                outcome => break outcome.map_err(|setback| setback.error),
            }
        };
        let Some(token) = secret.map(Secret::token) else { return outcome };
        let leaks = match &outcome {
            Ok(reply) => reply.repeats(token),
            Err(error) => error.message().contains(token),
        };
        if leaks { Err(failure("the reply repeats the secret, so it is withheld")) } else { outcome }
    }

    fn attempt(
        &self,
        request: &Request,
        secret: Option<&Secret>,
        known: Option<&Reply>,
        interest: &dyn Fn() -> Interest,
    ) -> Attempt<Reply> {
        let (mut url, mut post, started) = (request.url.clone(), request.post.as_ref(), Instant::now());
        for _ in 0..=MAX_REDIRECTS {
            still_wanted(interest)?;
            let known = known.filter(|known| known.url == url.as_str() && post.is_none());
            let conditions =
                known.iter().flat_map(|known| &known.conditions).map(|(name, value)| (*name, &**value));
            let headers = conditions.chain(secret.and_then(|secret| secret.header_for(&url)));
            let response =
                self.exchange(&url, headers, post, self.limits.time.saturating_sub(started.elapsed()))?;
            match (response.status().as_u16(), header(&response, "location"), known) {
                (304, _, Some(known)) => return Ok(known.clone()),
                (status @ (301..=303 | 307 | 308), Some(location), _) => {
                    url = url
                        .join(location)
                        .map_err(|error| failure(format!("a redirect is malformed: {error}")))?;
                    url.set_fragment(None);
                    self.access.check(&url).map_err(|error| error.within("redirected"))?;
                    post = post.filter(|_| status >= 307);
                }
                (200..=299, ..) => return self.read(&url, response, interest),
                _ => return Err(refusal(&response)),
            }
        }
        Err(failure(format!("there are more than {MAX_REDIRECTS} redirects")).into())
    }

    fn exchange<'a>(
        &self,
        url: &Url,
        headers: impl Iterator<Item = (&'a str, &'a str)>,
        post: Option<&(String, String)>,
        time: Duration,
    ) -> Attempt<Response<Body>> {
        let head = headers
            .fold(http::Request::builder().uri(url.as_str()), |head, (name, value)| head.header(name, value));
        let sent = match post {
            None => self.run(head.body(()), time),
            Some((content_type, body)) => {
                self.run(head.method("POST").header("content-type", content_type).body(body.as_str()), time)
            }
        };
        sent.map_err(|error| self.setback(error))
    }

    fn run(
        &self,
        request: http::Result<http::Request<impl ureq::AsSendBody>>,
        time: Duration,
    ) -> std::result::Result<Response<Body>, ureq::Error> {
        let request = request?;
        // A kept connection that the server has closed would fail a request that cannot be repeated.
        let fresh = request.method() == http::Method::POST;
        let config = self.agent.configure_request(request).timeout_global(Some(time));
        self.agent.run(if fresh { config.max_idle_age(Duration::ZERO) } else { config }.build())
    }

    fn setback(&self, error: ureq::Error) -> Setback {
        match error {
            ureq::Error::Timeout(_) => {
                failure(format!("there was no whole reply within {:?}", self.limits.time)).into()
            }
            ureq::Error::Io(error) => {
                Setback { error: failure(error.to_string()), pause: Some(Duration::ZERO) }
            }
            other => failure(other.to_string()).into(),
        }
    }

    fn read(&self, url: &Url, response: Response<Body>, interest: &dyn Fn() -> Interest) -> Attempt<Reply> {
        if response.body().content_length().is_some_and(|length| length > self.limits.size) {
            return Err(self.too_large());
        }
        let validators = [("etag", "if-none-match"), ("last-modified", "if-modified-since")].into_iter();
        let reply = Reply {
            content_type: response.body().mime_type().unwrap_or_default().into(),
            charset: response.body().charset().map(|label| label.trim_matches('"').into()),
            url: url.as_str().into(),
            conditions: validators
                .filter_map(|(name, asks)| Some((asks, header(&response, name)?.into())))
                .collect(),
            no_store: header(&response, "cache-control").is_some_and(|value| value.contains("no-store")),
            ..Reply::default()
        };
        let coding = header(&response, "content-encoding").map(str::to_ascii_lowercase);
        let mut stream = BufReader::new(response.into_body().into_reader());
        let is_empty = stream.fill_buf().map_err(|error| self.setback(error.into()))?.is_empty();
        let mut body = match coding.as_deref() {
            _ if is_empty => Vec::new(),
            None | Some("identity") => self.drain(stream, interest)?,
            Some("gzip" | "x-gzip") => self.drain(MultiGzDecoder::new(stream), interest)?,
            Some(other) => {
                return Err(failure(format!("the content encoding {other:?} is not supported")).into());
            }
        };
        // The readers would unpack a `.gz` file too, but past the limit and the search for a secret.
        if body.starts_with(GZIP) {
            body = self.drain(MultiGzDecoder::new(&body[..]), interest).map_err(|setback| setback.error)?;
        }
        if body.starts_with(GZIP) {
            return Err(failure("the reply is a gzip file inside a gzip file").into());
        }
        Ok(Reply { body: body.into_boxed_slice().into(), ..reply })
    }

    fn drain(&self, mut stream: impl Read, interest: &dyn Fn() -> Interest) -> Attempt<Vec<u8>> {
        let (mut body, mut chunk) = (Vec::new(), vec![0; 64 << 10]);
        loop {
            match stream.read(&mut chunk).map_err(|error| self.setback(error.into()))? {
                0 => return Ok(body),
                read if (body.len() + read) as u64 > self.limits.size => return Err(self.too_large()),
                read => body.extend_from_slice(&chunk[..read]),
            }
            still_wanted(interest)?;
        }
    }

    fn too_large(&self) -> Setback {
        failure(format!("the reply is larger than {} bytes", self.limits.size)).into()
    }
}

fn still_wanted(interest: &dyn Fn() -> Interest) -> Result<()> {
    if interest() == Interest::Abandoned { Err(failure("the query has ended")) } else { Ok(()) }
}

/// The error's value is the status, so that a `catch` can tell a missing page from a broken server.
fn refusal(response: &Response<Body>) -> Setback {
    let asked = header(response, "retry-after").and_then(|text| {
        let until = || {
            Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default())
        };
        text.parse().ok().map(Duration::from_secs).or_else(until)
    });
    let status = response.status();
    let may_pass = matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
        || matches!(status.as_u16(), 500 | 502..=504);
    let advice =
        asked.map(|pause| format!(", and asks for a pause of {} s", pause.as_secs())).unwrap_or_default();
    Setback {
        error: failure(format!("the server answered {status}{advice}"))
            .with_value(i64::from(status.as_u16()).into()),
        pause: Some(asked.unwrap_or_default()).filter(|pause| may_pass && *pause <= MAX_PAUSE),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_of_up_to_a_minute_is_granted() {
        let pause = |seconds| {
            let head = Response::builder().status(503).header("retry-after", seconds);
            refusal(&head.body(Body::builder().data("")).unwrap()).pause
        };
        assert_eq!(["60", "61"].map(pause), [Some(Duration::from_secs(60)), None]);
    }
}
