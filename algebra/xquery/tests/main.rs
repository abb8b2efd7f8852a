//! Tests of the evaluator through its public interface.

mod scripts;
