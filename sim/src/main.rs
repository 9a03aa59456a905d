//! The `idemlab` program.

/// A tenth of a simulation's time goes to the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    idemlab::cli::main()
}
