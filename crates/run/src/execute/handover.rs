//! What another machine needs to go on with a run: the plan, its options, and any rollback.
//!
//! It is packed into a few of the run's records for as long as the run is unfinished.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
    time::Duration,
};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    admin::{Admin, TopicIds},
    journal::Journal,
    options::Limits,
};
use crate::{
    formats::{
        fingerprint::fingerprint_of_bytes,
        rollout::{MAX_SHARED_BYTES, Texts},
        run_records::{RunRecord, RunRecords},
    },
    model::cluster::BrokerId,
};

/// Well within the protocol's 32,767 bytes for a string.
const PART_BYTES: usize = 12_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Handover {
    /// The same for every copy of a bundle.
    pub plan_id: String,
    /// Where the bundle was, for people.
    pub bundle: String,
    pub limits: Limits,
    /// Where the run was to stop: after this batch, counted from 1, or at this time.
    pub last_batch: Option<usize>,
    pub until: Option<Duration>,
    /// The planned topics' ids when the run began.
    pub topic_ids: TopicIds,
    /// `None` if the plan is too large to share.
    pub plan: Option<Texts>,
    pub rolling_back: bool,
    /// The plan of that rollback, unless it is too large to share.
    pub rollback: Option<Texts>,
    /// What each broker's disks held besides replicas before the first move.
    pub other_bytes: Option<BTreeMap<BrokerId, u64>>,
}

impl Handover {
    /// The newest whole one. A run that was killed while writing another leaves only some parts.
    pub fn read(records: &RunRecords) -> Result<Option<Self>> {
        let parts = records.0.iter().filter_map(|(record, time)| match record {
            RunRecord::Handover { digest, parts, data, .. } => {
                Some(((digest, *parts), (time, data)))
            }
            _ => None,
        });
        let versions = parts.into_group_map().into_iter();
        let whole = versions.filter(|((_, parts), found)| found.len() == *parts);
        let Some((_, parts)) = whole.max_by_key(|((digest, _), found)| (*found[0].0, *digest))
        else {
            return Ok(None);
        };
        let unpack = || {
            let packed = parts.iter().map(|(_, data)| BASE64_STANDARD.decode(data));
            let packed: Vec<u8> = packed.flatten_ok().try_collect()?;
            // A plan and its rollback, with room for JSON's escapes.
            let (mut json, limit) = (Vec::new(), 4 * MAX_SHARED_BYTES as u64);
            GzDecoder::new(&packed[..]).take(limit).read_to_end(&mut json)?;
            anyhow::Ok(serde_json::from_slice(&json)?)
        };
        unpack().map(Some).context("the plan that is stored on the cluster is damaged")
    }

    /// Takes the place of any other on the cluster.
    pub fn share(&self, admin: &mut dyn Admin, journal: &mut Journal) -> Result<()> {
        let mut packer = GzEncoder::new(Vec::new(), Compression::default());
        packer.write_all(&serde_json::to_vec(self)?)?;
        let packed = packer.finish()?;
        let (own, parts) = (fingerprint_of_bytes(&packed), packed.len().div_ceil(PART_BYTES));
        let records = packed.chunks(PART_BYTES).enumerate().map(|(part, data)| {
            let data = BASE64_STANDARD.encode(data);
            RunRecord::Handover { digest: own.clone(), parts, part, data }
        });
        journal.add(admin, records)?;
        journal.remove(admin, |r| matches!(r, RunRecord::Handover { digest, .. } if *digest != own))
    }

    pub fn withdraw(admin: &mut dyn Admin, journal: &mut Journal) -> Result<()> {
        journal.remove(admin, |record| matches!(record, RunRecord::Handover { .. }))
    }
}
