//! Defines the small computations that a trial runs.
//!
//! Each is a TorchScript file whose `__setstate__` computes a result and compares it, so loading the file runs it. That
//! way one function of libtorch is enough for every release and every device.

use std::io;
use std::path::Path;

use torch_link_guard_model::ArchiveWriter;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Computation {
    MatrixProduct,
    Convolution,
    Cholesky,
    /// libtorch has no CUDA kernel for this function, and compiles one with NVRTC on first use.
    Bessel,
}

/// The number of rows and columns in the square matrices.
const SIDE: usize = 32;
/// The largest error that passes. The inputs are small whole numbers, so a correct result is far closer than this, even
/// with TensorFloat-32.
const TOLERANCE: f64 = 0.05;

/// Returns the input at a position. `CODE` computes the same numbers in its variable `x`.
fn input(index: usize) -> f64 {
    (index * 7 % 11) as f64 - 5.0
}

const CODE: &str = r#"class Trial(Module):
  __parameters__ = []
  __buffers__ = []
  training : bool
  def __getstate__(self: __torch__.Trial) -> List[float]:
    return [0.0]
  def __setstate__(self: __torch__.Trial, expected: List[float]) -> None:
    self.training = False
    numbers = torch.sub(torch.remainder(torch.mul(torch.arange(1024), 7), 11), 5)
    x = torch.to(numbers, torch.device("DEVICE"), 6)
    square = torch.reshape(x, [32, 32])
    result = torch.cpu(torch.flatten(EXPRESSION))
    difference = float(torch.max(torch.abs(torch.sub(result, torch.tensor(expected)))))
    if torch.le(difference, TOLERANCE):
      pass
    else:
      ops.prim.RaiseException(torch.format("the result is wrong by {}", difference))
    return None
"#;

impl Computation {
    pub(crate) const ON_CPU: [Self; 2] = [Self::MatrixProduct, Self::Convolution];
    pub const ON_GPU: [Self; 4] = [
        Self::MatrixProduct,
        Self::Convolution,
        Self::Cholesky,
        Self::Bessel,
    ];

    pub fn title(self) -> &'static str {
        match self {
            Self::MatrixProduct => "matrix product",
            Self::Convolution => "convolution",
            Self::Cholesky => "Cholesky factor",
            Self::Bessel => "Bessel function",
        }
    }

    /// The library that libtorch hands the computation to on an NVIDIA GPU.
    pub fn cuda_library(self) -> &'static str {
        match self {
            Self::MatrixProduct => "cuBLAS",
            Self::Convolution => "cuDNN",
            Self::Cholesky => "cuSOLVER",
            Self::Bessel => "NVRTC",
        }
    }

    fn expression(self) -> &'static str {
        match self {
            Self::MatrixProduct => "torch.mm(square, square)",
            Self::Convolution => {
                "torch.conv2d(torch.reshape(x, [2, 8, 8, 8]), torch.reshape(torch.narrow(x, 0, 0, 288), [4, 8, 3, 3]))"
            }
            // The matrix of min(row, column), counted from 1, has a triangle of ones as its Cholesky factor.
            Self::Cholesky => {
                "torch.linalg_cholesky(torch.cumsum(torch.triu(torch.ones_like(square)), 0))"
            }
            Self::Bessel => "torch.i0(x)",
        }
    }

    /// Works the result out without libtorch.
    fn expected(self) -> Vec<f64> {
        let value = |at: usize| -> f64 {
            let (row, column) = (at / SIDE, at % SIDE);
            match self {
                Self::MatrixProduct => (0..SIDE)
                    .map(|k| input(row * SIDE + k) * input(k * SIDE + column))
                    .sum(),
                Self::Convolution => {
                    let (image, filter, y, x) = (at / 144, at / 36 % 4, at / 6 % 6, at % 6);
                    let product = |k: usize| {
                        let (channel, down, right) = (k / 9, k / 3 % 3, k % 3);
                        input(image * 512 + channel * 64 + (y + down) * 8 + x + right)
                            * input(filter * 72 + k)
                    };
                    (0..72).map(product).sum()
                }
                Self::Cholesky => f64::from(column <= row),
                Self::Bessel => {
                    let term = |k: u32| {
                        (1..=k)
                            .map(|n| (input(at) / 2.0 / f64::from(n)).powi(2))
                            .product::<f64>()
                    };
                    (0..16).map(term).sum()
                }
            }
        };
        let count = if self == Self::Convolution {
            288
        } else {
            SIDE * SIDE
        };
        (0..count).map(value).collect()
    }

    /// Writes the TorchScript file that computes on `device`.
    pub fn write(self, device: &str, path: &Path) -> io::Result<()> {
        let code = CODE
            .replace("DEVICE", device)
            .replace("EXPRESSION", self.expression())
            .replace("TOLERANCE", &TOLERANCE.to_string());
        // The pickle is an object of the class, whose state is `build_doublelist([…])`.
        let mut pickle =
            b"\x80\x02c__torch__\nTrial\n)\x81ctorch.jit._pickle\nbuild_doublelist\n(](".to_vec();
        for number in self.expected() {
            pickle.push(b'G');
            pickle.extend(number.to_be_bytes());
        }
        pickle.extend(b"etRb.");
        let mut archive = ArchiveWriter::create(path)?;
        archive.add("version", b"3\n")?;
        archive.add("constants.pkl", b"\x80\x02).")?;
        archive.add("code/__torch__.py", code.as_bytes())?;
        archive.add("data.pkl", &pickle)?;
        archive.finish()
    }
}
