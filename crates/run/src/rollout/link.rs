//! A *link* is what one of a broker's three throttles limits: its sending, its receiving, or the moves
//! between its log directories. Links are numbered by the broker's position and one in [`RATES`].

use crate::{
    formats::throttle_settings::{INTRA_BROKER, RATES, RECEIVING, SENDING},
    model::cluster::Cluster,
};

pub fn count(cluster: &Cluster) -> usize {
    cluster.brokers.len() * RATES.len()
}

pub fn of(position: usize, kind: usize) -> usize {
    position * RATES.len() + kind
}

pub fn sending(position: usize) -> usize {
    of(position, SENDING)
}

pub fn receiving(position: usize) -> usize {
    of(position, RECEIVING)
}

pub fn intra_broker(position: usize) -> usize {
    of(position, INTRA_BROKER)
}

pub fn position(link: usize) -> usize {
    link / RATES.len()
}

pub fn kind(link: usize) -> usize {
    link % RATES.len()
}
