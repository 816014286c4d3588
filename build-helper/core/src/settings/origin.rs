//! Where the value of a setting came from.

use std::fmt::{self, Display};
use std::path::PathBuf;

use torch_link_guard_loader::stored;

/// The source of a setting's value. A later variant overrides an earlier one, and each path names the file that
/// contains the value.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    #[default]
    Default,
    WorkspaceTable(PathBuf),
    PackageTable(PathBuf),
    Builder,
    /// The choice that `setup` keeps for this machine alone.
    Local(PathBuf),
    Variable,
    Flag,
}

stored! { enum Origin { Default, WorkspaceTable(file), PackageTable(file), Builder, Local(file), Variable, Flag } }

impl Origin {
    /// Whether the value is the same for everyone who builds the project.
    pub(crate) fn is_committed(&self) -> bool {
        *self <= Self::Builder
    }
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (place, path) = match self {
            Self::Default => return f.write_str("the default"),
            Self::Builder => return f.write_str("the call in build.rs"),
            Self::Variable => return f.write_str("a variable"),
            Self::Flag => return f.write_str("a flag"),
            Self::WorkspaceTable(path) => ("[workspace.metadata.torch-link-guard]", path),
            Self::PackageTable(path) => ("[package.metadata.torch-link-guard]", path),
            Self::Local(path) => ("the local choice", path),
        };
        write!(f, "{place} in {}", path.display())
    }
}
