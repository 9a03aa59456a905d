//! The jobs that are compared with release 1, on this code and with the `idemlab` program's allocator.

mod jobs;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    jobs::main();
}
