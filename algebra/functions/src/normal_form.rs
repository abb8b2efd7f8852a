//! The normalization forms of Unicode.

use std::borrow::Cow;

use icu_normalizer::{
    ComposingNormalizerBorrowed as Composing, DecomposingNormalizerBorrowed as Decomposing,
};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Form {
    C,
    D,
    Kc,
    Kd,
}

impl Form {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "NFC" => Some(Form::C),
            "NFD" => Some(Form::D),
            "NFKC" => Some(Form::Kc),
            "NFKD" => Some(Form::Kd),
            _ => None,
        }
    }

    pub fn normalize(self, text: &str) -> Cow<'_, str> {
        match self {
            Form::C => Composing::new_nfc().normalize(text),
            Form::D => Decomposing::new_nfd().normalize(text),
            Form::Kc => Composing::new_nfkc().normalize(text),
            Form::Kd => Decomposing::new_nfkd().normalize(text),
        }
    }
}
