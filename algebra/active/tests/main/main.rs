//! Projection and expansion, against evaluation over whole documents.

mod calls;
mod cycles;
mod laws;
mod network;
mod patterns;
mod random;
