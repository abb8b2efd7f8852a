//! Tests of the evaluator through its public interface.

mod ahead;
mod differential;
mod limits;
mod parallel;
mod scripts;
mod spill;
