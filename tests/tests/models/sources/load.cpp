// Loads each argument as a TorchScript model, and prints one line about each.

#include <cstdio>
#include <cstring>
#include <exception>

#include <torch/csrc/jit/serialization/import.h>

int main(int count, char **files) {
    for (int i = 1; i < count; i++) {
        try {
            torch::jit::load(files[i]);
            std::printf("%s\tloaded\n", files[i]);
        } catch (const std::exception &error) {
            const char *text = error.what();
            // The TorchScript compiler starts its messages with an empty line.
            text += std::strspn(text, "\n");
            std::printf("%s\tfailed\t%.*s\n", files[i], int(std::strcspn(text, "\n")), text);
        }
        // Keeps the earlier lines if a later file crashes libtorch.
        std::fflush(stdout);
    }
}
