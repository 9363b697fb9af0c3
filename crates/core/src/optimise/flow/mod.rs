//! The two min-cost flows, which are exact for the goals that only count.
//!
//! Both use the primal-dual method. A *step* is an arc of the residual graph. Every node has a
//! *potential*, and a step's *reduced cost* is its cost in goals, plus the potential at its head,
//! less the potential at its tail. No reduced cost is ever negative, and flow moves only along
//! *tight* steps, whose reduced cost is zero. The final potentials are the certificate that the
//! verifier checks.
//!
//! The inner loops' inlining hints save up to 9% of a large plan's CPU time.

pub mod leaders;
pub mod replicas;
