//! Turns problems into the diagnostics that a user reads.

pub mod code;
#[cfg(feature = "demangle")]
pub(crate) mod demangle;
pub mod diagnostic;
pub mod evidence;
pub mod policy;
pub mod problem;
pub mod text;

#[cfg(not(feature = "demangle"))]
pub(crate) mod demangle {
    pub(crate) fn demangle(name: &str) -> String {
        name.to_owned()
    }
}
