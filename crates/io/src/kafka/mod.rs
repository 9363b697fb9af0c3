//! Every call to Kafka.
//!
//! A [`Client`] lives as long as a command. It finds the brokers, logs in, keeps its connections
//! and replaces those that have closed or whose login is about to expire.
//!
//! | Module | Job |
//! |---|---|
//! | `config`, `tls`, `sasl` | What `client.properties` asks for, and each way to log in |
//! | `socket`, `connection` | One logged-in connection, with version negotiation |
//! | `client` | Which broker gets a request, and when it is tried again |
//! | `admin` | The reads: brokers, partitions, moves, log directories, settings, the time index and consumer groups |
//! | `writes` | The changes that `apply` makes: moves, elections and throttles |
//! | `librdkafka` | The same cluster and login through `rdkafka`, for its listing and routing |
//! | `offsets` | What a `--sample` watches, through `librdkafka` |
//!
//! There are two protocol stacks because librdkafka lacks most of the admin requests that rackplan
//! needs. Ours connects first, since it can tell why a login failed.

mod admin;
mod brokers;
mod client;
mod config;
mod connection;
mod credentials;
mod error;
mod librdkafka;
mod offsets;
mod sasl;
mod socket;
mod tls;
mod writes;

#[cfg(feature = "fuzzing")]
pub use self::config::check_client_properties;
pub use kafka_protocol::ResponseError;

pub use self::{
    admin::{
        Scope,
        configs::Configs,
        groups::Group,
        log_dirs::LogDir,
        offsets::{Found, Wanted},
        partitions::{Reassignment, TopicState},
    },
    brokers::{Listing, Node},
    client::Client,
    error::Error,
    offsets::Position,
};
