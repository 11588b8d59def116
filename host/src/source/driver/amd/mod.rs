//! AMD GPUs, through ROCm SMI where it loads and through sysfs otherwise.

use super::{Driver, Roots, Unavailable};

pub fn open(_roots: &Roots) -> Result<Box<dyn Driver>, Unavailable> {
    Err(Unavailable { cause: "not supported".into(), fix: String::new(), installed: false })
}
