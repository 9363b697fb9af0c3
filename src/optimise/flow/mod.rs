//! The two min-cost flows, which are exact for the goals that only count.
//!
//! Both use the primal-dual method. Every node has a *potential*, and a step's *reduced cost* is
//! what it costs in goals plus the potential where it ends less the potential where it starts. No
//! step ever has a negative reduced cost, and flow moves only along *tight* steps, whose reduced
//! cost is zero. The final potentials are the certificate that the verifier checks.

pub mod leaders;
pub mod replicas;
