// Prints each form of every operator that TorchScript knows in this process: its name, then its parameters.

#include <cstdio>

#include <torch/csrc/jit/runtime/operator.h>

int main() {
    for (const auto &known : torch::jit::getAllOperators()) {
        std::printf("%s", known->schema().name().c_str());
        for (const auto &parameter : known->schema().arguments()) {
            std::printf(" %s%s", parameter.name().c_str(), parameter.kwarg_only() ? "=" : "");
        }
        std::puts("");
    }
}
