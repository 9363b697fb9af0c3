//! The `[request]` table. Its keys are the flags of `rackplan plan`.

use anyhow::{Result, ensure};

use super::Keys;
use crate::model::request::RequestSpec;

/// The policy is left out: its path is relative to the config's own.
pub fn read_request(keys: &mut Keys) -> Result<RequestSpec> {
    let request: RequestSpec = keys.deserialize()?;
    ensure!(
        request.add_broker.is_empty(),
        "`add-broker` plans for a broker that has not joined, and a proposal must be able to run. \
         Once it has joined, name it in `fill-brokers`"
    );
    ensure!(
        keys.get("only-to").is_none() || !request.only_to.is_empty(),
        "`only-to` is empty. Leave it out to allow every broker, or set `leaders-only`"
    );
    ensure!(keys.get("move-to").is_none() || !request.move_to.is_empty(), "`move-to` is empty");
    request.check()?;
    Ok(request)
}
