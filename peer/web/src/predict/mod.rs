//! Predicts the reply to a request from the replies to others of its shape.

mod classifier;
mod transducer;

use percent_encoding::percent_decode_str;

use crate::Request;
use crate::reply::Reply;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Predictor {
    /// The last reply to the same request.
    Cache,
    /// The reply to the most similar request.
    Classifier,
    /// That reply, with the parts that came from its request rebuilt from this one.
    Transducer,
}

impl Predictor {
    pub const ALL: [Self; 3] = [Self::Cache, Self::Classifier, Self::Transducer];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cache => "cache",
            Self::Classifier => "classifier",
            Self::Transducer => "transducer",
        }
    }
}

pub struct Prediction {
    pub by: Predictor,
    pub reply: Reply,
}

/// What the requests to one endpoint share. They have as many [`Hints`].
#[derive(PartialEq, Eq, Hash)]
pub struct Shape {
    origin: url::Origin,
    secret: Option<String>,
    segments: usize,
    /// The first segment, unless it is all that varies.
    section: Option<String>,
    fields: Vec<String>,
}

impl Shape {
    pub fn of(request: &Request) -> Self {
        let segments: Vec<_> = request.url.path_segments().into_iter().flatten().collect();
        let fields: Vec<_> = request.url.query_pairs().map(|(name, _)| name.into_owned()).collect();
        let section =
            segments.first().filter(|_| segments.len() + fields.len() > 1).map(|first| (*first).to_owned());
        Self {
            origin: request.url.origin(),
            secret: request.secret.clone(),
            segments: segments.len(),
            section,
            fields,
        }
    }
}

/// The segments of a request's path, then the values of its fields.
pub struct Hints(Vec<String>);

impl Hints {
    pub fn of(request: &Request) -> Self {
        let segments = request.url.path_segments().into_iter().flatten();
        let segments = segments.map(|segment| percent_decode_str(segment).decode_utf8_lossy());
        Self(segments.chain(request.url.query_pairs().map(|(_, value)| value)).map(Into::into).collect())
    }
}

pub struct Example {
    pub hints: Hints,
    pub reply: Reply,
}

/// `examples` have the shape of the request, and the latest is first.
pub fn unseen(hints: &Hints, examples: &[Example]) -> Option<Prediction> {
    let ranked = classifier::rank(hints, examples);
    let (nearest, others) = ranked.split_first()?;
    let reply = nearest.reply.clone();
    Some(match transducer::rebuild(nearest, others, hints) {
        Some(body) => Prediction { by: Predictor::Transducer, reply: Reply { body: body.into(), ..reply } },
        None => Prediction { by: Predictor::Classifier, reply },
    })
}
