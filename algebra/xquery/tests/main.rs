//! Tests of the evaluator through its public interface.

mod ahead;
mod differential;
mod limits;
mod scripts;
mod spill;
