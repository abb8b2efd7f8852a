//! The `axml` binary, as the tests run it.

fn main() -> std::process::ExitCode {
    axml::main()
}
