//! The `idemlab` program.

fn main() -> std::process::ExitCode {
    idemlab::cli::main()
}
