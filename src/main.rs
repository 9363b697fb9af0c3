//! The `rackplan` command.

// Reading and writing a million partitions is dominated by small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    rackplan::run(std::env::args_os())
}
