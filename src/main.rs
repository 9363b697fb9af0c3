//! The `rackplan` command.

// With glibc's allocator, a plan of a million partitions takes 6 to 15% more CPU time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    rackplan::run(std::env::args_os())
}
