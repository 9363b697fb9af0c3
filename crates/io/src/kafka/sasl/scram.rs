//! The client's side of SCRAM (RFC 5802).
//!
//! SASL crates normalise the password, as the RFC says. Kafka does not, so they would fail with
//! some passwords that its own tools take.

use std::ops::RangeInclusive;

use anyhow::{Context, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use openssl::{
    hash::{MessageDigest, hash},
    pkcs5::pbkdf2_hmac,
};

use super::{Exchange, User, hmac};

/// Kafka allows 4,096 to 16,384. Fewer would make the password cheap to guess from the proof.
const ITERATIONS: RangeInclusive<usize> = 4096..=1_000_000;
const MALFORMED: &str = "the broker's SCRAM challenge is not valid";

#[derive(Clone, Copy)]
pub enum Hash {
    Sha256,
    Sha512,
}

pub fn log_in(kind: Hash, user: &User, exchange: &mut Exchange) -> anyhow::Result<()> {
    let digest = match kind {
        Hash::Sha256 => MessageDigest::sha256(),
        Hash::Sha512 => MessageDigest::sha512(),
    };
    let mut random = [0; 24];
    openssl::rand::rand_bytes(&mut random)?;
    let our_nonce = STANDARD.encode(random);
    let first = format!("n={},r={our_nonce}", user.name.replace('=', "=3D").replace(',', "=2C"));

    let challenge = exchange(format!("n,,{first}").as_bytes())?;
    let challenge = str::from_utf8(&challenge).context(MALFORMED)?;
    let field = |name| challenge.split(',').find_map(|f| f.strip_prefix(name)).context(MALFORMED);
    let nonce = field("r=")?;
    let salt = STANDARD.decode(field("s=")?).context(MALFORMED)?;
    let iterations = field("i=")?.parse().context(MALFORMED)?;
    ensure!(nonce.starts_with(&our_nonce) && ITERATIONS.contains(&iterations), MALFORMED);

    let mut salted = vec![0; digest.size()];
    pbkdf2_hmac(user.password.as_bytes(), &salt, iterations, digest, &mut salted)?;
    // `biws` is `n,,` in base64: no channel binding.
    let last = format!("c=biws,r={nonce}");
    let transcript = format!("{first},{challenge},{last}");
    let client_key = hmac(digest, &salted, b"Client Key")?;
    let signature = hmac(digest, &hash(digest, &client_key)?, transcript.as_bytes())?;
    let proof: Vec<_> = client_key.iter().zip(signature).map(|(a, b)| a ^ b).collect();

    let answer = exchange(format!("{last},p={}", STANDARD.encode(proof)).as_bytes())?;
    let server_key = hmac(digest, &salted, b"Server Key")?;
    let expected = STANDARD.encode(hmac(digest, &server_key, transcript.as_bytes())?);
    let verifier = answer.split(|&byte| byte == b',').next();
    ensure!(
        verifier == Some(format!("v={expected}").as_bytes()),
        "the broker does not know the password, so it may not be the one that it claims to be"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Logs in to a server that lets anyone in, and so cannot sign its last message.
    fn failure(challenge: impl Fn(&str) -> String) -> String {
        let user = User { name: "u".into(), password: "p".into() };
        let mut server = |message: &[u8]| {
            Ok(match str::from_utf8(message)?.strip_prefix("n,,n=u,r=") {
                Some(nonce) => challenge(nonce).into(),
                None => "v=AAAA".into(),
            })
        };
        log_in(Hash::Sha256, &user, &mut server).unwrap_err().to_string()
    }

    #[test]
    fn a_server_must_prove_that_it_knows_the_password() {
        assert!(failure(|nonce| format!("r={nonce}x,s=AAAA,i=4096")).contains("does not know"));
    }

    #[test]
    fn no_proof_is_sent_for_a_foreign_nonce_or_a_cheap_hash() {
        assert_eq!(failure(|_| "r=other,s=AAAA,i=4096".into()), MALFORMED);
        assert_eq!(failure(|nonce| format!("r={nonce}x,s=AAAA,i=1")), MALFORMED);
    }
}
