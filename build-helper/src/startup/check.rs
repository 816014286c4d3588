use ::std::io::{Read, Seek, SeekFrom};
use ::std::path::{Path, PathBuf};
use ::std::{fmt, fs};

struct BuiltAgainst {
    core: &'static str,
    backend: &'static [&'static str],
    /// The variable in which the late loader leaves the cause of a failure, if the program has one.
    cause_variable: Option<&'static str>,
    version: Option<&'static str>,
    offset: u64,
    sample: &'static [u8],
}

pub struct StartupError {
    message: String,
    is_backend_missing: bool,
}

impl StartupError {
    /// Returns true if libtorch is the right version and only lacks its GPU backend.
    pub fn is_backend_missing(&self) -> bool {
        self.is_backend_missing
    }
}

impl fmt::Display for StartupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for StartupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl ::std::error::Error for StartupError {}

/// Checks the loaded libtorch, and returns its path.
pub fn check() -> Result<PathBuf, StartupError> {
    let fail = |message: String, is_backend_missing: bool| StartupError {
        message,
        is_backend_missing,
    };
    let Some(built) = BUILT_AGAINST else {
        return Ok(::std::env::current_exe().unwrap_or_default());
    };
    let loaded = loaded_files().map_err(|cause| {
        fail(
            format!("[verification-unavailable] cannot list the loaded libraries: {cause}"),
            false,
        )
    })?;
    let find = |name: &str| {
        let has_name = |file: &::std::ffi::OsStr| {
            file.to_string_lossy()
                .to_ascii_lowercase()
                .split('.')
                .next()
                == Some(name)
        };
        loaded
            .iter()
            .find(|path| path.file_name().is_some_and(has_name))
    };
    let core = find(built.core).ok_or_else(|| {
        fail(
            format!("[libtorch-not-linked] {} is not loaded", built.core),
            false,
        )
    })?;
    let found = version_beside(core);
    let is_right = match (&found, built.version) {
        (Some(found), Some(wanted)) => found == wanted,
        // A library that was copied out of its install has no version file, so its code is compared.
        _ => has_sample(core, &built).unwrap_or(true),
    };
    if !is_right {
        let (wanted, found) = (
            built.version.unwrap_or("another build"),
            found.unwrap_or_else(|| "a different build".to_owned()),
        );
        return Err(fail(
            format!(
                "[version-mismatch] built against libtorch {wanted}, but {} was loaded, which is {found}",
                core.display()
            ),
            false,
        ));
    }
    if let Some(cause) = built.cause_variable.and_then(::std::env::var_os) {
        let cause = cause.to_string_lossy();
        return Err(fail(
            format!("[backend-not-linked] the GPU backend did not load: {cause}"),
            true,
        ));
    }
    match built.backend.iter().find(|name| find(name).is_none()) {
        Some(name) => Err(fail(
            format!(
                "[backend-not-linked] {name} is not loaded; libtorch is {}",
                core.display()
            ),
            true,
        )),
        None => Ok(core.clone()),
    }
}

fn version_beside(library: &Path) -> Option<String> {
    let root = library
        .parent()
        .filter(|folder| folder.ends_with("lib"))?
        .parent()?;
    let read = |file: &str| fs::read_to_string(root.join(file)).ok();
    let from_cmake = read("share/cmake/Torch/TorchConfigVersion.cmake")
        .and_then(|text| text.split('"').nth(1).map(str::to_owned));
    let text = from_cmake.or_else(|| read("build-version"))?;
    let numbers: Vec<&str> = text
        .split(|c: char| !c.is_ascii_digit() && c != '.')
        .next()?
        .split('.')
        .take(3)
        .collect();
    Some(numbers.join("."))
}

/// Compares the file with the sample. Returns `None` if the file cannot be opened, as when it has been replaced since
/// the program started.
fn has_sample(library: &Path, built: &BuiltAgainst) -> Option<bool> {
    let (mut file, mut bytes) = (fs::File::open(library).ok()?, vec![0; built.sample.len()]);
    file.seek(SeekFrom::Start(built.offset)).ok()?;
    Some(file.read_exact(&mut bytes).is_ok() && bytes == built.sample)
}
