// An operator library. An optimiser leaves of these names only pieces, some of them in the code.

#include <torch/library.h>

#include <ATen/core/Tensor.h>

static at::Tensor twice(const at::Tensor &x) { return x.mul(2); }

#ifdef COMPOSED
static volatile char first = 't';
TORCH_LIBRARY(acme, m) { m.def((std::string(1, first) + "w" + char(first - 11) + "ce").c_str(), twice); }
#else
TORCH_LIBRARY(acme, m) { m.def("twice", twice); }
#endif
