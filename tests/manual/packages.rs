//! The tarball and the Debian package, made from the binary under test.

use std::process::Command;

use crate::{blessing, checkout};

#[test]
fn each_package_installs_and_plans_the_example() {
    if blessing() {
        // Other tests are rewriting the examples that go into the packages.
        return;
    }
    let dist = tempfile::tempdir().unwrap();
    let mut make = Command::new(checkout("packaging/dist"));
    make.arg(env!("CARGO_BIN_EXE_rackplan"));
    for mut script in [make, Command::new(checkout("tests/packages.sh"))] {
        let output = script.arg(dist.path()).output().unwrap();
        assert!(output.status.success(), "{script:?}\n{output:?}");
    }
}
