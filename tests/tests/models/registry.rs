//! What the strings of a library are taken to say, held against what it really registers.

use std::collections::BTreeSet;

use torch_link_guard_core::install::registry::Registry;
use torch_link_guard_loader::binary::Binary;
use torch_link_guard_model::Operator;

use super::*;

/// Each form of each operator, as a call that passes all its keywords.
fn registered(torch: &Path, flag: &str) -> Vec<Operator> {
    let (folder, lib) = (scratch(), torch.join("lib"));
    let program = folder.path().join("list");
    let mut compiler = cxx(torch);
    compiler
        .arg(source("list.cpp"))
        .arg("-L")
        .arg(&lib)
        .arg(rpath(&lib));
    succeed(
        compiler
            .args([
                flag,
                "-fuse-ld=gold",
                "-Wl,--no-as-needed",
                "-ltorch",
                "-ltorch_cpu",
                "-lc10",
                "-o",
            ])
            .arg(&program),
    );
    let call = |line: &str| {
        let mut words = line.split_whitespace();
        let operator = Operator::named(words.next().unwrap()).unwrap();
        let keywords = words.filter_map(|word| word.strip_suffix('='));
        Operator {
            keywords: keywords.map(str::to_owned).collect(),
            ..operator
        }
    };
    succeed(&mut command(program))
        .stdout
        .lines()
        .map(call)
        .collect()
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_no_operator_of_a_real_libtorch_is_missed_and_few_are_imagined() {
    let wheels = [
        (&*current_wheel(), 1),
        ("wheel-2.5.1", 0),
        ("wheel-1.13.1", 0),
    ]
    .map(|(name, abi)| {
        let torch = installed(name).join("torch");
        (
            registered(&torch, &format!("-D_GLIBCXX_USE_CXX11_ABI={abi}")),
            torch,
        )
    });
    let script =
        "import torch, torchvision, torch._inductor.lowering, torch.ao.quantization.fx._decomposed
print(*(schema.name for schema in torch._C._jit_get_all_schemas()))";
    let in_python = succeed(python(Path::new("/")).args(["-c", script])).stdout;
    let names = |calls: &[Operator]| BTreeSet::from_iter(calls.iter().map(Operator::to_string));
    let mut all: BTreeSet<String> = in_python.split_whitespace().map(str::to_owned).collect();
    all.extend(wheels.iter().flat_map(|(calls, _)| names(calls)));

    for (calls, torch) in &wheels {
        let real = names(calls);
        let parts = ["cpu", "cuda", "cuda_cpp", "cuda_cu", "nvshmem"]
            .map(|part| Binary::open(&torch.join(format!("lib/libtorch_{part}.so"))));
        let registries = Vec::from_iter(parts.iter().flatten().map(Registry::of_libtorch));
        let is_found = |name: &str| {
            let operator = Operator::named(name).unwrap();
            registries
                .iter()
                .any(|registry| registry.libtorch_has(&operator))
        };
        let wrong = all
            .iter()
            .map(String::as_str)
            .filter(|name| is_found(name) != real.contains(*name));
        let (missed, imagined): (Vec<&str>, Vec<&str>) =
            wrong.partition(|name| real.contains(*name));
        println!(
            "{}: {} registered, {} not; imagined {imagined:?}",
            torch.display(),
            real.len(),
            all.len() - real.len()
        );
        assert_eq!(missed, [""; 0]);
        let refused = calls.iter().filter_map(|call| {
            let own = registries
                .iter()
                .find(|registry| registry.libtorch_has(call))?;
            Some(format!("{call} {:?}", own.unknown_keyword(call)?))
        });
        assert_eq!(Vec::from_iter(refused), [""; 0]);
        assert!(
            all.len() - real.len() > 200 && imagined.len() <= 40,
            "{imagined:?}"
        );
    }
}
