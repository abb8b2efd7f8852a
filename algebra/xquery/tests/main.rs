//! Tests of the evaluator through its public interface.

mod differential;
mod limits;
mod scripts;
