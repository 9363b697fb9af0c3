//! Kerberos (SASL GSSAPI, RFC 4752) through the system's GSSAPI library.
//!
//! With a keytab, the library fetches tickets by itself, into memory, and again when half their
//! life has passed. With a ticket cache, it reads the cache at each login, and `kinit -R` keeps a
//! renewable ticket alive, as it does for Java's client.

use std::{
    env,
    fs::File,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow, ensure};
use libgssapi::{
    context::{ClientCtx, CtxFlags, SecurityContext},
    credential::{Cred, CredUsage},
    error::MajorFlags,
    name::Name,
    oid::{GSS_MECH_KRB5, GSS_NT_HOSTBASED_SERVICE, GSS_NT_KRB5_PRINCIPAL, OidSet},
};
use parking_lot::Mutex;

use super::{Exchange, explain_rejection};
use crate::formats::properties::Properties;

/// The last message of a login: no security layer, and so no size for its buffers.
const NO_SECURITY_LAYER: [u8; 4] = [1, 0, 0, 0];
/// So that a ticket that cannot be renewed is not tried at every request as it runs out.
const MIN_RENEWAL_PAUSE: Duration = Duration::from_secs(1);
const EXPIRED: &str = "the ticket has expired";

pub struct Kerberos {
    /// The first part of the brokers' principals.
    pub service: String,
    principal: Option<String>,
    tickets: Tickets,
    /// When to renew the ticket in the cache. Logins also take turns by this lock, so that only
    /// one of them fetches a ticket.
    renew_at: Mutex<Option<Instant>>,
}

enum Tickets {
    Keytab(String),
    /// The default cache, unless a path is given.
    Cache {
        path: Option<String>,
        kinit: String,
    },
}

impl Kerberos {
    pub fn new(properties: &Properties, jaas: &Properties) -> anyhow::Result<Self> {
        let keytab = match jaas.is("useKeyTab", "true") {
            true => Some(jaas.get("keyTab").context("useKeyTab=true needs keyTab=\"PATH\"")?),
            false => properties.get("sasl.kerberos.keytab"),
        };
        // librdkafka's key of this name is a shell command, which is not to be run.
        let kinit = properties.get("sasl.kerberos.kinit.cmd").filter(|path| !path.contains(' '));
        let tickets = match keytab {
            Some(path) => Tickets::Keytab(file_path(path).into()),
            None => Tickets::Cache {
                path: jaas.get("ticketCache").map(Into::into),
                kinit: kinit.unwrap_or("kinit").into(),
            },
        };
        let service = properties.get("sasl.kerberos.service.name").or(jaas.get("serviceName"));
        let principal = jaas.get("principal").or(properties.get("sasl.kerberos.principal"));
        Ok(Self {
            service: service.unwrap_or("kafka").into(),
            principal: principal.map(Into::into),
            tickets,
            renew_at: Mutex::default(),
        })
    }

    /// Points GSSAPI at the keytab or the cache. librdkafka's logins can be told in no other way.
    #[expect(unsafe_code)]
    pub fn set_environment(&self) {
        let variables = match &self.tickets {
            Tickets::Keytab(path) => {
                let cache = format!("MEMORY:rackplan-{}", self.principal.as_deref().unwrap_or(""));
                vec![("KRB5_CLIENT_KTNAME", format!("FILE:{path}")), ("KRB5CCNAME", cache)]
            }
            Tickets::Cache { path, .. } => path.iter().map(|p| ("KRB5CCNAME", p.clone())).collect(),
        };
        for (name, value) in variables {
            if env::var(name).ok().as_ref() != Some(&value) {
                // SAFETY: this races only with C code that reads the environment on another
                // thread. rackplan starts such threads (librdkafka's, and those that resolve
                // names) only afterwards, and a later client finds the values set already.
                unsafe { env::set_var(name, value) };
            }
        }
    }

    /// A ticket-granting ticket that has not expired.
    pub fn credentials(&self) -> anyhow::Result<Cred> {
        let mut renew_at = self.renew_at.lock();
        let (credentials, life) = self.acquire()?;
        renew_at.get_or_insert(Instant::now() + life / 2);
        Ok(credentials)
    }

    pub fn renew_if_due(&self) {
        let Tickets::Cache { kinit, .. } = &self.tickets else { return };
        let mut renew_at = self.renew_at.lock();
        if renew_at.is_none_or(|at| Instant::now() < at) {
            return;
        }
        let mut renew = Command::new(kinit);
        renew.arg("-R").args(&self.principal).stdin(Stdio::null());
        if !renew.output().is_ok_and(|output| output.status.success()) {
            tracing::warn!(
                "kinit -R did not renew the Kerberos ticket. Run kinit before it expires."
            );
        }
        let life = self.acquire().ok().map(|(_, life)| life);
        *renew_at = life.map(|life| Instant::now() + (life / 2).max(MIN_RENEWAL_PAUSE));
    }

    pub fn log_in(&self, host: &str, exchange: &mut Exchange) -> anyhow::Result<()> {
        let target = format!("{}@{host}", self.service);
        let target = Name::new(target.as_bytes(), Some(GSS_NT_HOSTBASED_SERVICE))?;
        let flags = CtxFlags::GSS_C_MUTUAL_FLAG | CtxFlags::GSS_C_INTEG_FLAG;
        let mut context =
            ClientCtx::new(Some(self.credentials()?), target, flags, Some(GSS_MECH_KRB5));
        let first = {
            let _turn = self.renew_at.lock();
            context.step(None, None).map_err(|error| {
                anyhow!(
                    "cannot get a Kerberos ticket for the broker: {}. Check \
                     sasl.kerberos.service.name, and connect by the name in the broker's principal",
                    cause(error)
                )
            })?
        };
        let outcome = finish(&mut context, first.as_deref().unwrap_or_default(), exchange);
        explain_rejection(outcome, || {
            anyhow!(
                "the broker refused the Kerberos ticket. Check sasl.kerberos.service.name, both \
                 clocks, and that the broker's keytab is current"
            )
        })
    }

    /// With the time that is left.
    fn acquire(&self) -> anyhow::Result<(Cred, Duration)> {
        if let Tickets::Keytab(path) = &self.tickets {
            // GSSAPI would only say that it has no credentials.
            File::open(path).context("cannot read the Kerberos keytab")?;
        }
        let acquire = || {
            let name = |name: &String| Name::new(name.as_bytes(), Some(GSS_NT_KRB5_PRINCIPAL));
            let name = self.principal.as_ref().map(name).transpose()?;
            let kerberos = OidSet::singleton(GSS_MECH_KRB5)?;
            let cred = Cred::acquire(name.as_ref(), None, CredUsage::Initiate, Some(&kerberos))?;
            Ok((cred.lifetime()?, cred))
        };
        let acquired = acquire().map_err(cause).and_then(|(life, credentials)| match life {
            Duration::ZERO => Err(EXPIRED.into()),
            _ => Ok((credentials, life)),
        });
        acquired.map_err(|cause| match self.tickets {
            Tickets::Keytab(_) => anyhow!(
                "cannot get a Kerberos ticket with the keytab: {cause}. Check that it holds the \
                 principal's current key, and that krb5.conf names the realm's KDC"
            ),
            Tickets::Cache { .. } => anyhow!(
                "the Kerberos ticket cache has no valid ticket: {cause}. Run kinit, or give \
                 useKeyTab=true and keyTab in sasl.jaas.config"
            ),
        })
    }
}

/// Trades tokens until both sides are sure of each other, then declines a security layer.
fn finish(context: &mut ClientCtx, first: &[u8], exchange: &mut Exchange) -> anyhow::Result<()> {
    let unproven = |error| anyhow!("the broker did not prove its identity: {}", cause(error));
    let mut answer = exchange(first)?;
    while !context.is_complete() {
        let token = context.step(Some(&answer), None).map_err(unproven)?;
        answer = exchange(token.as_deref().unwrap_or_default())?;
    }
    let offer = context.unwrap(&answer).map_err(unproven)?;
    ensure!(
        offer.first().is_some_and(|layers| layers & NO_SECURITY_LAYER[0] != 0),
        "the broker demands a Kerberos security layer, which Kafka does not use"
    );
    exchange(&context.wrap(false, &NO_SECURITY_LAYER)?).map(drop)
}

/// GSSAPI writes a general message, and then Kerberos's own in brackets.
fn cause(error: libgssapi::error::Error) -> String {
    if error.major.bits() == MajorFlags::GSS_S_CREDENTIALS_EXPIRED.bits() {
        return EXPIRED.into();
    }
    let text = error.to_string();
    let own = text.split_once(" (").and_then(|(_, own)| own.strip_suffix(')'));
    own.filter(|&own| error.minor != 0 && own != "Success").unwrap_or(&text).into()
}

/// Java takes a keytab's path with or without a scheme.
fn file_path(keytab: &str) -> &str {
    let schemes = ["file://", "file:", "FILE:"];
    schemes.iter().find_map(|scheme| keytab.strip_prefix(scheme)).unwrap_or(keytab)
}
