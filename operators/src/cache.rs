//! The caches that sizes are chosen for: those of an ordinary server core.

pub(crate) const L1_BYTES: usize = 32 << 10;
pub(crate) const L2_BYTES: usize = 512 << 10;
/// As much of the shared cache as one busy thread can hope for.
pub(crate) const L3_BYTES: usize = 16 << 20;
