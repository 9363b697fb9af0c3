//! Why a request failed, told apart by what the caller may do next.

use anyhow::anyhow;
use kafka_protocol::{ResponseError, messages::ApiKey};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No connection could be made, so nothing was sent.
    #[error("{0:#}")]
    Unreachable(anyhow::Error),
    /// Credentials could not be had or were refused, so nothing was sent.
    #[error("{0:#}")]
    Login(anyhow::Error),
    /// The request went out and may have taken effect. Read before sending a change again.
    #[error("{0:#}")]
    NoAnswer(anyhow::Error),
    /// The broker has no version of the request that rackplan has, so nothing was sent.
    #[error("the broker does not answer {0:?}")]
    Unsupported(ApiKey),
    /// Holds the right and what it is on, as in `Describe right on the cluster`.
    #[error("this user lacks the {0}")]
    Denied(String),
    #[error("the broker answered {0:?}")]
    Refused(ResponseError),
    /// The request could not be encoded, or its answer made no sense.
    #[error("{0:#}")]
    Invalid(anyhow::Error),
}

impl Error {
    /// Whether a broker restart or a change of controller could explain it.
    ///
    /// A failed login does not count: repeating one quickly can lock the account.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable(_) | Self::NoAnswer(_) => true,
            Self::Refused(code) => code.is_retriable(),
            Self::Login(_) | Self::Unsupported(_) | Self::Denied(_) | Self::Invalid(_) => false,
        }
    }

    /// Turns an answer's error code into a result. `right` is the ACL operation that it needed.
    pub(super) fn check(code: i16, right: &str) -> Result<()> {
        match ResponseError::try_from_code(code) {
            None => Ok(()),
            Some(ResponseError::ClusterAuthorizationFailed) => {
                Err(Self::Denied(format!("{right} right on the cluster")))
            }
            Some(other) => Err(Self::Refused(other)),
        }
    }

    /// As [`Error::check`], for the part of an answer that is about one topic.
    pub(super) fn check_topic(code: i16, right: &str, topic: &str) -> Result<()> {
        match ResponseError::try_from_code(code) {
            Some(ResponseError::TopicAuthorizationFailed) => {
                Err(Self::Denied(format!("{right} right on {topic}")))
            }
            _ => Self::check(code, right),
        }
    }
}

/// For a broker id or a partition number.
pub fn unsigned(number: i32) -> Result<u32> {
    let negative = |_| Error::Invalid(anyhow!("the answer has a negative id or partition number"));
    number.try_into().map_err(negative)
}
