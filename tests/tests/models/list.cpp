// Prints the name of every operator that TorchScript knows in this process.

#include <cstdio>

#include <torch/csrc/jit/runtime/operator.h>

int main() {
    for (const auto &known : torch::jit::getAllOperators()) {
        std::puts(known->schema().name().c_str());
    }
}
