//! The `axml` binary.

fn main() -> std::process::ExitCode {
    axml::main()
}
