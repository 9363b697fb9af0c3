//! Ports that no other test run on this machine will pick.

use std::{
    fs::{self, File},
    net::TcpListener,
    path::PathBuf,
};

/// Reserved until dropped, even while the broker that uses it is stopped.
pub struct Port {
    pub number: u16,
    _lock: File,
}

impl Port {
    /// Stays below the range that the kernel hands to outgoing connections.
    pub fn reserve() -> Self {
        let home = || PathBuf::from(std::env::var_os("HOME").unwrap()).join(".cache");
        let cache = std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from);
        let locks = cache.join("rackplan/ports");
        fs::create_dir_all(&locks).unwrap();
        let free = (21_000..22_000).find_map(|number| {
            let lock = File::create(locks.join(number.to_string())).unwrap();
            lock.try_lock().ok()?;
            TcpListener::bind(("127.0.0.1", number)).ok()?;
            Some(Self { number, _lock: lock })
        });
        free.expect("a free port from 21000 to 21999")
    }
}
