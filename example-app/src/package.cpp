// libtorch's AOTInductor loader behind C functions, for package.rs.

#include <c10/util/env.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>

using torch::inductor::AOTIModelPackageLoader;

// These add a copy to a Rust vector, so that neither language frees the other's memory.
using PushText = void (*)(void* texts, const char* text);
using PushTensor = void (*)(void* tensors, const at::Tensor* tensor);

namespace {

// The name that aoti_compile_and_package gives to its one model.
constexpr const char* model_name = "model";

// An exception must not unwind into Rust.
template <typename Work>
void catching(PushText push_text, void* errors, Work work) noexcept {
  try {
    work();
  } catch (const std::exception& error) {
    push_text(errors, error.what());
  } catch (...) {
    push_text(errors, "unknown C++ exception");
  }
}

} // namespace

// Loads no code, so it also works where the package's device is missing.
extern "C" void package_device(const char* path, PushText push_text, void* devices, void* errors) noexcept {
  catching(push_text, errors, [&] {
    auto metadata = AOTIModelPackageLoader::load_metadata_from_package(path, model_name);
    push_text(devices, metadata["AOTI_DEVICE_KEY"].c_str());
  });
}

extern "C" void package_run(
    const char* path,
    const at::Tensor* const* inputs,
    size_t input_count,
    PushTensor push_tensor,
    void* outputs,
    PushText push_text,
    void* errors) noexcept {
  catching(push_text, errors, [&] {
    // Otherwise the compiled code trusts the shape, and reads past the end of a smaller input.
    c10::utils::set_env("AOTI_RUNTIME_CHECK_INPUTS", "1", /*overwrite=*/false);
    std::vector<at::Tensor> arguments;
    for (size_t index = 0; index < input_count; ++index) {
      arguments.push_back(*inputs[index]);
    }
    AOTIModelPackageLoader loader(path, model_name);
    for (const at::Tensor& output : loader.run(arguments)) {
      // An output that is None is undefined. The others may lie in memory that the loader owns.
      if (output.defined()) {
        at::Tensor copy = output.to(at::kCPU, output.scalar_type(), /*non_blocking=*/false, /*copy=*/true);
        push_tensor(outputs, &copy);
      }
    }
  });
}
