//! NVIDIA's GPUs by name. docs/reference/compatibility.md gives the source.

use std::collections::BTreeSet;

use torch_link_guard_model::Capability;

use crate::report::text::listed;

/// Each compute capability with the names of its products. The names leave out [`IGNORED_WORDS`].
#[rustfmt::skip]
const PRODUCTS: &[(u32, &str)] = &[
    (20, "GTX 480, GTX 570, GTX 580, C2050, C2075, M2090, Quadro 4000, Quadro 5000, Quadro 6000"),
    (30, "GTX 650, GTX 660, GTX 670, GTX 680, GTX 690, GTX 760, GTX 770, K10, K520, Quadro K2000, Quadro K4000, Quadro K4200, Quadro K5000"),
    (35, "GT 710, GT 720, GT 730, GTX 780, GTX TITAN, GTX TITAN Black, GTX TITAN Z, K20, K20c, K20m, K20X, K40, K40c, K40m, Quadro K5200, Quadro K6000"),
    (37, "K80"),
    (50, "GTX 745, GTX 750, GTX 850M, GTX 950M, GTX 960M, 840M, 930M, 930MX, 940M, 940MX, MX110, MX130, M10, Quadro K620, Quadro K1200, Quadro K2200, \
          Quadro M1000M, Quadro M1200, Quadro M2000M"),
    (52, "GTX 950, GTX 960, GTX 970, GTX 980, GTX 965M, GTX 970M, GTX 980M, GTX TITAN X, M4, M6, M40, M60, \
          Quadro M2000, Quadro M2200, Quadro M4000, Quadro M5000, Quadro M6000"),
    (53, "Jetson Nano, Jetson TX1, Tegra X1"),
    (60, "P100, Quadro GP100"),
    (61, "GT 1010, GT 1030, GTX 1050, GTX 1060, GTX 1070, GTX 1080, TITAN X Pascal, TITAN Xp, MX150, MX230, MX250, MX330, MX350, P4, P6, P40, \
          P102, P104, P106, Quadro P400, Quadro P500, Quadro P520, Quadro P600, Quadro P620, Quadro P1000, Quadro P2000, Quadro P2200, \
          Quadro P3000, Quadro P3200, Quadro P4000, Quadro P5000, Quadro P6000"),
    (62, "Jetson TX2, Tegra X2"),
    (70, "V100, V100S, TITAN V, Quadro GV100"),
    (72, "Jetson AGX Xavier, Jetson Xavier NX"),
    (75, "GTX 1630, GTX 1650, GTX 1660, RTX 2060, RTX 2070, RTX 2080, TITAN RTX, MX450, MX550, T4, T4G, T10, T400, T500, T550, T600, T1200, \
          Quadro T1000, Quadro T2000, Quadro RTX 3000, Quadro RTX 4000, Quadro RTX 5000, Quadro RTX 6000, Quadro RTX 8000"),
    (80, "A30, A100, A100D, A800"),
    (86, "RTX 2050, RTX 3050, RTX 3060, RTX 3070, RTX 3080, RTX 3090, MX570, A2, A10, A10G, A16, A40, RTX A400, RTX A500, RTX A1000, RTX A2000, \
          RTX A3000, RTX A4000, RTX A4500, RTX A5000, RTX A5500, RTX A6000"),
    (87, "Jetson AGX Orin, Jetson Orin NX, Jetson Orin Nano"),
    (89, "RTX 4050, RTX 4060, RTX 4070, RTX 4080, RTX 4090, RTX 4090D, L2, L4, L20, L40, L40S, RTX 500 Ada, RTX 1000 Ada, RTX 2000 Ada, RTX 2000E Ada, \
          RTX 3000 Ada, RTX 3500 Ada, RTX 4000 Ada, RTX 4500 Ada, RTX 5000 Ada, RTX 5880 Ada, RTX 6000 Ada"),
    (90, "H20, H100, H200, H800, GH200"),
    (100, "B100, B200, GB200"),
    (103, "B300, GB300"),
    (110, "Jetson AGX Thor, Jetson T4000, Jetson T5000"),
    (120, "RTX 5050, RTX 5060, RTX 5070, RTX 5080, RTX 5090, RTX 5090D, RTX PRO 500 Blackwell, RTX PRO 1000 Blackwell, RTX PRO 2000 Blackwell, \
           RTX PRO 3000 Blackwell, RTX PRO 4000 Blackwell, RTX PRO 4500 Blackwell, RTX PRO 5000 Blackwell, RTX PRO 6000 Blackwell"),
    (121, "GB10, DGX Spark"),
];

/// The words for brands, form factors and editions, which never change the capability.
const IGNORED_WORDS: &str = "NVIDIA GEFORCE TESLA GRID GPU TI SUPER D V2 LAPTOP MOBILE NOTEBOOK MAX Q WITH DESIGN OEM LHR FE FOUNDERS \
    GENERATION GEN EDITION WORKSTATION SERVER SFF NVL NVGPU PCIE PCI E DGXS FHHL LS TENSOR CORE GB DEVELOPER KIT AC \
    ASUS MSI EVGA GIGABYTE ZOTAC PNY TUF ROG STRIX GAMING OC CORPORATION";
/// The product families, which are often typed without a space before the number.
const FAMILIES: [&str; 3] = ["RTX", "GTX", "GT"];
const LONGEST_NAME: usize = 200;

/// Whether a word describes the socket, the memory or a virtual GPU's profile, such as `SXM4`, `HBM3`, `80GB` or `24Q`.
fn is_configuration_word(word: &str) -> bool {
    let unit = word.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = word.len() - unit.len();
    word.starts_with("SXM")
        || word.starts_with("HBM")
        || digits > 0 && matches!(unit, "GB" | "G" | "GIB")
        || matches!(digits, 1..=2) && matches!(unit, "Q" | "C" | "A" | "B" | "E" | "X")
}

/// Returns the words of a name that identify the product, in upper case.
fn significant_words(name: &str) -> BTreeSet<String> {
    let upper = name
        .to_ascii_uppercase()
        .replace(" GB", "GB ")
        .replace("GB 2", " GB2")
        .replace("GB 3", " GB3")
        .replace("GB 10", " GB10");
    let words = upper.split(|c: char| !c.is_alphanumeric());
    let mut significant = BTreeSet::new();
    for mut word in
        words.take_while(|word| !matches!(*word, "MIG" | "UUID") && !word.starts_with("PG"))
    {
        // Drop the count in a name such as `8xH100`.
        if let [b'1'..=b'9', b'X', _, ..] = word.as_bytes() {
            word = &word[2..];
        }
        if let Some(family) = FAMILIES.iter().find(|family| word.starts_with(*family)) {
            significant.insert((*family).to_owned());
            word = &word[family.len()..];
        }
        let word = word.trim_end_matches("SUPER").trim_end_matches("TI");
        let word = word
            .strip_suffix('S')
            .filter(|number| number.len() == 4 && number.parse::<u32>().is_ok())
            .unwrap_or(word);
        if !word.is_empty()
            && !is_configuration_word(word)
            && !IGNORED_WORDS.split(' ').any(|ignored| ignored == word)
        {
            significant.insert(word.to_owned());
        }
    }
    significant
}

fn products() -> impl Iterator<Item = (&'static str, Capability)> {
    PRODUCTS.iter().flat_map(|&(number, names)| {
        let names = names.split(", ");
        names.map(move |name| (name, Capability::from_sm(number)))
    })
}

/// Parses a compute capability or a product's name. The error says what was expected.
pub fn gpu(text: &str) -> Result<Capability, String> {
    text.parse().or_else(|_| gpu_named(text))
}

/// Looks up a product by name. Part of a name is enough if every product that it matches has the same capability.
pub(crate) fn gpu_named(text: &str) -> Result<Capability, String> {
    // `nvidia-smi -L` starts with "GPU 0: ".
    let name = match text.split_once(": ") {
        Some((start, rest)) if start.starts_with("GPU ") => rest,
        _ => text,
    };
    let typed = significant_words(if name.len() > LONGEST_NAME { "" } else { name });
    let known = || products().map(|product| (significant_words(product.0), product));
    let exact = known().find(|(words, _)| *words == typed);
    let matching: Vec<(&str, Capability)> = match exact {
        Some((_, product)) => vec![product],
        None => known()
            .filter(|(words, _)| !typed.is_empty() && typed.is_subset(words))
            .map(|(_, product)| product)
            .collect(),
    };
    let (kind, near) = match matching.first() {
        Some(&(_, first)) if matching.iter().all(|&(_, other)| other == first) => return Ok(first),
        Some(_) => ("This name could mean", matching),
        None => ("The nearest known names are", nearest(&typed)),
    };
    let mut expected = "a GPU's name, or its compute capability, such as sm_86 or 8.6, \
        which `nvidia-smi --query-gpu=compute_cap --format=csv` prints"
        .to_owned();
    if !near.is_empty() {
        let near = near.iter().map(|(name, gpu)| format!("{name} ({gpu})"));
        expected += &format!(". {kind} {}", listed(near, 6));
    }
    Err(expected)
}

/// Returns up to four products whose words share the longest prefixes and suffixes with the typed words.
fn nearest(typed: &BTreeSet<String>) -> Vec<(&'static str, Capability)> {
    let similarity = |one: &str, other: &str| {
        let is_same = |(a, b): &(u8, u8)| a == b;
        let start = one.bytes().zip(other.bytes()).take_while(is_same).count();
        let ends = one.bytes().rev().zip(other.bytes().rev());
        (start * 2 + ends.take_while(is_same).count()).min(one.len().min(other.len()) * 2)
    };
    let score = |name: &str| -> usize {
        let words = significant_words(name);
        let best =
            |typed_word: &String| words.iter().map(|word| similarity(typed_word, word)).max();
        typed.iter().filter_map(best).sum()
    };
    let mut scored: Vec<_> = products()
        .map(|product| (score(product.0), product))
        .collect();
    scored.retain(|&(score, _)| score >= 4);
    scored.sort_by_key(|&(score, _)| std::cmp::Reverse(score));
    scored
        .into_iter()
        .take(4)
        .map(|(_, product)| product)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_product_is_known_by_its_own_name() {
        for (name, capability) in products() {
            assert_eq!(gpu(name), Ok(capability), "{name}");
            assert_eq!(gpu(&format!("nvidia {name}")), Ok(capability), "{name}");
        }
    }

    #[test]
    fn names_are_read_as_people_and_nvidia_smi_write_them() {
        for (number, names) in [
            (37, "Tesla K80"),
            (52, "GeForce GTX TITAN X|Tesla M40 24GB"),
            (60, "Tesla P100-PCIE-16GB"),
            (
                61,
                "gtx1080ti|1080 Ti|NVIDIA TITAN X (Pascal)|GeForce GTX 1060 6GB",
            ),
            (70, "v100|Tesla V100-SXM2-32GB|Tesla V100S-PCIE-32GB"),
            (
                75,
                "Tesla T4|GeForce RTX 2070 with Max-Q Design|GTX 1660 SUPER|NVIDIA T1000 8GB",
            ),
            (
                80,
                "A100 80 GB|NVIDIA A100 80GB PCIe|NVIDIA A100-SXM4-40GB MIG 1g.5gb|GRID A100D-40C|NVIDIA A100-PG509-200|8xA100",
            ),
            (
                86,
                "rtx_3060|NVIDIA GeForce RTX 3050 Ti Laptop GPU|A6000|NVIDIA A10-24Q|RTX 2050|RTXA4000|2x RTX 3090|ASUS TUF RTX 3080 OC",
            ),
            (87, "Orin (nvgpu)|Jetson Orin Nano Super"),
            (
                89,
                "4090|4070S|GeForce RTX™ 4070 Ti SUPER|NVIDIA RTX 4000 SFF Ada Generation|NVIDIA GeForce RTX 4090 D",
            ),
            (
                90,
                "NVIDIA H100 80GB HBM3|H100 NVL|NVIDIA GH200 480GB|NVIDIA H20-3e|GPU 0: NVIDIA H200 (UUID: GPU-1a)",
            ),
            (100, "NVIDIA GB200"),
            (110, "NVIDIA Thor"),
            (
                120,
                "NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition|RTX PRO 6000",
            ),
            (121, "NVIDIA GB10|DGX Spark 128 GB"),
        ] {
            for name in names.split('|') {
                assert_eq!(gpu(name), Ok(Capability::from_sm(number)), "{name}");
            }
        }
    }

    #[test]
    fn a_name_that_is_unknown_or_ambiguous_gets_its_near_matches() {
        for (name, near) in [
            ("RTX 6000", "mean Quadro RTX 6000 (sm_75), RTX 6000 Ada"),
            ("TITAN X", "GTX TITAN X (sm_52), TITAN X Pascal (sm_61)"),
            ("RTX 3065", "are RTX 3060 (sm_86)"),
            ("GTX 3060", "RTX 3060 (sm_86)"),
            ("A1000000", "A100"),
        ] {
            let expected = gpu(name).unwrap_err();
            assert!(expected.contains(near), "{name}: {expected}");
        }
        for name in ["", "NVIDIA", "Radeon RX 7900 XTX", "8,6", "12", "RTX", "é"] {
            assert!(gpu(name).unwrap_err().contains("compute_cap"), "{name}");
        }
    }
}
