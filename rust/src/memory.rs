//! A refusal before an allocation that could end the process.

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::error::{Error, Result};

/// Asking the system costs more than an allocation of fewer bytes can risk.
const WORTH_CHECKING: f64 = 64e6;

/// Fails unless `bytes` fit in memory. They are a float, so that products of sizes cannot wrap.
///
/// A system that overcommits grants any request and kills the process later, so the machine's
/// size is checked as well as the allocator's answer.
pub fn require(bytes: f64, purpose: &str) -> Result<()> {
    if bytes < WORTH_CHECKING {
        return Ok(());
    }
    let wanted = RefreshKind::nothing().with_memory(MemoryRefreshKind::everything());
    let system = System::new_with_specifics(wanted);
    let memory = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    let fits = bytes <= (memory + system.total_swap()) as f64
        && std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes as usize).is_ok();
    if fits {
        return Ok(());
    }
    Err(Error::Memory(format!("{purpose} would take {:.1} GB, which is not there", bytes / 1e9)))
}
