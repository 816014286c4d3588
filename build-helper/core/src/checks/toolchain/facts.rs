//! Probes the C++ compiler that torch-sys will use, and reads what libtorch's headers require of it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::files;
use torch_link_guard_loader::platform::Target;
use torch_link_guard_loader::version::Version;

/// The values of the macros `__cplusplus`, `__GNUC__` and `__clang_major__`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Levels {
    pub language: Option<u32>,
    pub gcc: Option<u32>,
    pub clang: Option<u32>,
}

/// What happened when the compiler was asked for its predefined macros.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Absent,
    Failed(String),
    Offers(Levels),
}

#[derive(Clone, Debug)]
pub struct Compiler {
    pub program: PathBuf,
    /// The environment variable that names the compiler.
    pub variable: Option<String>,
    /// The C++ standard that the compiler was asked for, such as 17 for `-std=c++17`.
    pub standard: u32,
    pub answer: Answer,
    /// The lowest levels that libtorch's headers accept. Below them, the headers stop with `#error`.
    pub demanded: Levels,
}

impl Compiler {
    /// Runs the compiler for `target`. Returns `None` if the `cc` crate does not know the target.
    pub fn probe(
        target: Target,
        standard: u32,
        include_root: Option<&Path>,
        environment: &Environment,
    ) -> Option<Self> {
        let (triple, host) = (target.triple()?, Target::host().triple()?);
        let kind = if triple == host { "HOST" } else { "TARGET" };
        let names = [
            format!("CXX_{triple}"),
            format!("CXX_{}", triple.replace('-', "_")),
            format!("{kind}_CXX"),
            "CXX".to_owned(),
        ];
        let variable = names
            .into_iter()
            .find(|name| environment.path(name).is_some());

        let mut build = cc::Build::new();
        build
            .cpp(true)
            .target(&triple)
            .host(&host)
            .opt_level(0)
            .debug(false)
            .flag(format!("-std=c++{standard}"));
        build
            .cargo_metadata(false)
            .cargo_warnings(false)
            .cargo_debug(false);
        // `cc` sees this process's variables, but not those from Cargo's configuration.
        let is_hidden_from_cc = |name: &&String| {
            Environment::of_process().get_untracked(name) != environment.get_untracked(name)
        };
        let configured = variable
            .as_ref()
            .filter(is_hidden_from_cc)
            .and_then(|name| environment.get_untracked(name)?.to_str());
        let mut words = configured
            .into_iter()
            .flat_map(|value| value.split(|c| c == ' ' && !Path::new(value).exists()));
        if let Some(program) = words.next() {
            build.compiler(program);
        }
        let tool = build.try_get_compiler().ok()?;
        let command = tool.to_command();
        let print_macros = ["-E", "-dM", "-x", "c++", "-include", "cstddef", "-"];
        let arguments: Vec<&OsStr> = words
            .map(OsStr::new)
            .chain(command.get_args())
            .chain(print_macros.map(OsStr::new))
            .collect();
        let answer = match environment.program(command.get_program()) {
            None => Answer::Absent,
            // MSVC has no option that prints the predefined macros.
            Some(_) if tool.is_like_msvc() => Answer::Offers(Levels::default()),
            Some(program) => match environment.ask_with_full_error(&program, &arguments) {
                Ok(macros) => Answer::Offers(levels(&macros, |name| format!("#define {name} "))),
                Err(text) => Answer::Failed(first_error(&text).to_owned()),
            },
        };
        let headers = ["include/ATen/ATen.h", "include/c10/util/C++17.h"]
            .map(|header| files::read_text(&include_root?.join(header)));
        let demanded = levels(&String::from_iter(headers.into_iter().flatten()), |name| {
            format!("{name} < ")
        });
        Some(Self {
            program: tool.path().to_owned(),
            variable,
            standard,
            answer,
            demanded,
        })
    }

    /// Whether the compiler was probed with this standard, and accepted it.
    pub fn takes(&self, standard: u32) -> bool {
        self.standard == standard && matches!(self.answer, Answer::Offers(_))
    }

    /// Whether the standard that torch-sys asks for is too old for the headers, so that no other compiler would help.
    pub(crate) fn standard_is_too_old(&self) -> bool {
        let Answer::Offers(Levels {
            language: Some(offered),
            ..
        }) = self.answer
        else {
            return false;
        };
        // 202002 stands for C++20.
        self.demanded
            .language
            .is_some_and(|needed| offered < needed && self.standard < needed / 100 % 100)
    }
}

/// Reads the number that follows `label(macro)` in `text`, for each of the three macros.
fn levels(text: &str, label: impl Fn(&str) -> String) -> Levels {
    let number = |name: &str| Version::after(text, &label(name)).map(|number| number.major());
    Levels {
        language: number("__cplusplus"),
        gcc: number("__GNUC__"),
        clang: number("__clang_major__"),
    }
}

fn first_error(text: &str) -> &str {
    text.lines()
        .find(|line| line.contains("error"))
        .or(text.lines().last())
        .unwrap_or_default()
}
