// Modules, libraries, and the attributes of functions and kernels.
#include <cstdio>

#include "driver.hpp"

namespace ptxrun {
namespace {

struct Image {
  std::shared_ptr<const Syntax> syntax;
  Costs costs;
};

struct LoadedModule {
  Context* context;
  std::shared_ptr<const Module> module;
  std::map<std::string, CUfunction> functions;
  bool in_library = false;
};

// A library is loaded into each context on first use.
struct Library {
  Image image;
  std::map<Context*, CUmodule> modules;
  std::map<std::string, CUkernel> kernels;
};

struct LibraryKernel {
  CUlibrary library;
  std::string name;
  LoadedFunction prototype;  // answers attribute queries without a context
};

Registry<LoadedModule, CUmodule> modules{"module"};
Registry<LoadedFunction, CUfunction> functions{"function"};
Registry<Library, CUlibrary> libraries{"library"};
Registry<LibraryKernel, CUkernel> kernels{"kernel"};

Image read_image(const void* data) {
  require(data != nullptr, "the image is null");
  const char* text = static_cast<const char*>(data);
  for (Text magic : {"\177ELF", "\x50\xED\x55\xBA", "\xB1\x43\x62\x46"})
    if (Text(text, strnlen(text, 4)) == magic)
      fail(CUDA_ERROR_NO_BINARY_FOR_GPU, "the image is a %s; ptxrun executes PTX text only",
           magic[0] == '\177' ? "cubin" : "fatbin");
  if (std::strstr(text, ".version") == nullptr) fail(CUDA_ERROR_INVALID_IMAGE, "the image is not PTX text");
  Image image{parse(text), {}};
  image.costs = assemble(*image.syntax);
  return image;
}

std::string read_file(const char* path) {
  require(path != nullptr, "the path is null");
  FILE* file = std::fopen(path, "rb");
  if (file == nullptr) fail(CUDA_ERROR_FILE_NOT_FOUND, "cannot open %s", path);
  std::string text;
  for (int c; (c = std::fgetc(file)) != EOF;) text += char(c);
  std::fclose(file);
  return text;
}

// Runs `load`, copying any failure into the caller's JIT error log. Other JIT options change nothing here.
void with_jit_options(unsigned count, CUjit_option* options, void** values, const std::function<void()>& load) {
  require(count == 0 || (options != nullptr && values != nullptr), "the JIT option arrays are null");
  auto log = [&](CUjit_option buffer, CUjit_option size, const std::string& text) {
    size_t b = std::find(options, options + count, buffer) - options,
           s = std::find(options, options + count, size) - options;
    if (b == count || s == count || !values[b] || !u32(u64(values[s]))) return;
    std::snprintf(static_cast<char*>(values[b]), u32(u64(values[s])), "%s", text.c_str());
    values[s] = reinterpret_cast<void*>(std::strlen(static_cast<char*>(values[b])));
  };
  log(CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, "");
  try {
    load();
  } catch (const Error& e) {
    log(CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, e.text);
    throw;
  }
  log(CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, "");
}

CUmodule load(Image& image, Context& c) {
  auto loaded = std::make_shared<LoadedModule>(LoadedModule{&c, std::make_shared<Module>(image.syntax, c.device), {}});
  CUmodule handle = modules.add(loaded);
  for (const Kernel& k : loaded->module->kernels)
    loaded->functions[k.name] = functions.add(
        std::make_shared<LoadedFunction>(LoadedFunction{loaded->module, &k, &c, handle, image.costs[k.name], {}, {}}));
  return handle;
}

void unload(CUmodule handle) {
  drain(*modules[handle]->context);
  for (auto& [name, function] : modules[handle]->functions) functions.remove(function);
  modules.remove(handle);
}

CUmodule module_of(Library& library, Context& c) {
  if (auto known = library.modules.find(&c); known != library.modules.end()) return known->second;
  CUmodule handle = load(library.image, c);
  modules[handle]->in_library = true;
  for (auto& [name, function] : modules[handle]->functions)
    functions[function]->inherited = kernels[library.kernels.at(name)]->prototype.inherited;
  return library.modules[&c] = handle;
}

CUfunction function_of(CUkernel handle, Context& c) {
  LibraryKernel& k = *kernels[handle];
  return modules[module_of(*libraries[k.library], c)]->functions.at(k.name);
}

CUlibrary load_library(const void* data) {
  auto library = std::make_shared<Library>(Library{read_image(data), {}, {}});
  auto module =
      std::make_shared<Module>(library->image.syntax, 0);  // never run: finds errors now, and describes the kernels
  CUlibrary handle = libraries.add(library);
  for (const Kernel& k : module->kernels) {
    LoadedFunction prototype{
        module, &k, nullptr, nullptr, library->image.costs[k.name], {}, std::make_shared<std::map<int, Attributes>>()};
    library->kernels[k.name] = kernels.add(std::make_shared<LibraryKernel>(LibraryKernel{handle, k.name, prototype}));
  }
  return handle;
}

template <class Handle>
Handle named(const std::map<std::string, Handle>& table, const char* name) {
  require(name, "the name is null");
  if (!table.contains(name)) fail(CUDA_ERROR_NOT_FOUND, "there is no kernel named %s", name);
  return table.at(name);
}

void get_global(CUdeviceptr* address, size_t* bytes, const Module& module, const char* name) {
  require(name != nullptr && (address != nullptr || bytes != nullptr), "a pointer argument is null");
  auto v = module.syntax->globals.find(name);
  if (v == module.syntax->globals.end() || !module.addresses.contains(v->second))
    fail(CUDA_ERROR_NOT_FOUND, "there is no variable named %s", name);
  if (address != nullptr) *address = module.addresses.at(v->second);
  if (bytes != nullptr) *bytes = v->second->bytes;
}

void set_attribute(const LoadedFunction& f, Attributes& attributes, CUfunction_attribute which, int value) {
  switch (which) {
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      if (value < 0 || value + f.kernel->static_shared_bytes > settings().shared_opt_in())
        fail(CUDA_ERROR_INVALID_VALUE, "%d dynamic and %u static bytes of shared memory exceed the limit of %u", value,
             f.kernel->static_shared_bytes, settings().shared_opt_in());
      break;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      require(value >= -1 && value <= 100, "the carveout is a percentage");
      break;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH:
      if (f.kernel->function->required_cluster.x != 0)
        fail(CUDA_ERROR_NOT_PERMITTED, "the cluster size was fixed at compile time");
      require(value >= 0, "a cluster size cannot be negative");
      break;
    case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
    case CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE: break;
    default: require(false, "this attribute is unknown or read-only");
  }
  attributes[which] = value;
}

void parameter_info(const LoadedFunction& f, size_t index, size_t* offset, size_t* bytes) {
  const auto& parameters = f.kernel->function->parameters;
  if (index >= parameters.size()) throw Error{CUDA_ERROR_INVALID_VALUE, ""};  // how callers count them
  out(offset) = parameters[index]->offset;
  if (bytes != nullptr) *bytes = parameters[index]->bytes;
}

}  // namespace

int LoadedFunction::attribute(CUfunction_attribute which, int device) const {
  if (own.contains(which)) return own.at(which);
  if (inherited && (*inherited)[device].contains(which)) return (*inherited)[device][which];
  const Function& f = *kernel->function;
  int target = kernel->syntax->target;
  switch (which) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: {
      u64 by_registers = 16384 / (32 * round_up(std::max(cost.registers, 1), 8)) * 128;  // four register files per SM
      return std::min({u64(1024), by_registers,
                       f.max_threads.x != 0        ? f.max_threads.count()
                       : f.required_threads.x != 0 ? f.required_threads.count()
                                                   : 1024});
    }
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return kernel->static_shared_bytes;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return f.local_bytes;
    case CU_FUNC_ATTRIBUTE_NUM_REGS: return cost.registers;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION: return target;
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION: return settings().arch;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return std::max<int>(0, 48 * 1024 - kernel->static_shared_bytes);
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: return -1;
    case CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET: return int(f.explicit_cluster);
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH: return f.required_cluster.x;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT: return f.required_cluster.y;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH: return f.required_cluster.z;
    default: return require(which >= 0 && which < CU_FUNC_ATTRIBUTE_MAX, "unknown attribute"), 0;
  }
}

LoadedFunction& launchable(CUfunction handle, Context& c) {
  if (auto* kernel = reinterpret_cast<CUkernel>(handle); kernels.objects.contains(kernel))
    handle = function_of(kernel, c);
  LoadedFunction& f = *functions[handle];
  if (f.context != &c)
    fail(CUDA_ERROR_INVALID_HANDLE, "kernel %s was loaded in another context", f.kernel->name.c_str());
  return f;
}

void release_modules(Context& c) {
  for (auto& [handle, library] : libraries.objects) library->modules.erase(&c);
  functions.remove_if([&](LoadedFunction& f) { return f.context == &c; });
  modules.remove_if([&](LoadedModule& m) { return m.context == &c; });
}

}  // namespace ptxrun

using namespace ptxrun;

CUresult cuModuleLoadData(CUmodule* module, const void* data) {
  return cuModuleLoadDataEx(module, data, 0, nullptr, nullptr);
}
CUresult cuModuleLoadFatBinary(CUmodule* module, const void* data) { return cuModuleLoadData(module, data); }
CUresult cuModuleLoadDataEx(CUmodule* module, const void* data, unsigned count, CUjit_option* options, void** values) {
  return api("cuModuleLoadData", [&] {
    context(), out(module);
    with_jit_options(count, options, values, [&] {
      Image image = read_image(data);
      *module = load(image, context());
    });
  });
}

CUresult cuModuleLoad(CUmodule* module, const char* path) {
  return api(__func__, [&] {
    context(), out(module);
    Image image = read_image(read_file(path).c_str());
    *module = load(image, context());
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return api(__func__, [&] {
    context();
    if (modules[module]->in_library) fail(CUDA_ERROR_NOT_PERMITTED, "the module belongs to a library");
    unload(module);
  });
}

CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode* mode) {
  return api(__func__, [&] { out(mode) = CU_MODULE_EAGER_LOADING; });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return api(__func__, [&] { context(), out(function) = named(modules[module]->functions, name); });
}

CUresult cuModuleGetFunctionCount(unsigned* count, CUmodule module) {
  return api(__func__, [&] { out(count) = modules[module]->functions.size(); });
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* bytes, CUmodule module, const char* name) {
  return api(__func__, [&] { context(), get_global(address, bytes, *modules[module]->module, name); });
}

// ---- Libraries ----

CUresult cuLibraryLoadData(CUlibrary* library, const void* data, CUjit_option* options, void** values, unsigned count,
                           CUlibraryOption* /*unused*/, void** /*unused*/, unsigned /*unused*/) {
  return api(__func__,
             [&] { out(library), with_jit_options(count, options, values, [&] { *library = load_library(data); }); });
}

CUresult cuLibraryLoadFromFile(CUlibrary* library, const char* path, CUjit_option* options, void** values,
                               unsigned count, CUlibraryOption* /*unused*/, void** /*unused*/, unsigned /*unused*/) {
  return api(__func__, [&] {
    out(library), with_jit_options(count, options, values, [&] { *library = load_library(read_file(path).c_str()); });
  });
}

CUresult cuLibraryUnload(CUlibrary library) {
  return api(__func__, [&] {
    for (auto [context, module] : libraries[library]->modules) unload(module);
    for (auto& [name, kernel] : libraries[library]->kernels) kernels.remove(kernel);
    libraries.remove(library);
  });
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  return api(__func__, [&] { out(kernel) = named(libraries[library]->kernels, name); });
}

CUresult cuLibraryGetKernelCount(unsigned* count, CUlibrary library) {
  return api(__func__, [&] { out(count) = libraries[library]->kernels.size(); });
}

CUresult cuLibraryGetModule(CUmodule* module, CUlibrary library) {
  return api(__func__, [&] { out(module) = module_of(*libraries[library], context()); });
}

CUresult cuLibraryGetGlobal(CUdeviceptr* address, size_t* bytes, CUlibrary library, const char* name) {
  return api(__func__,
             [&] { get_global(address, bytes, *modules[module_of(*libraries[library], context())]->module, name); });
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  return api(__func__, [&] { out(function) = function_of(kernel, context()); });
}

// ---- Attributes ----

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute which, CUfunction function) {
  return api(__func__, [&] { context(), out(value) = functions[function]->attribute(which); });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  return api(__func__, [&] { context(), set_attribute(*functions[function], functions[function]->own, which, value); });
}

CUresult cuKernelGetAttribute(int* value, CUfunction_attribute which, CUkernel kernel, CUdevice device) {
  return api(__func__, [&] { out(value) = kernels[kernel]->prototype.attribute(which, checked_device(device)); });
}

CUresult cuKernelSetAttribute(CUfunction_attribute which, int value, CUkernel kernel, CUdevice device) {
  return api(__func__, [&] {
    LoadedFunction& f = kernels[kernel]->prototype;
    set_attribute(f, (*f.inherited)[checked_device(device)], which, value);
  });
}

CUresult cuFuncSetCacheConfig(CUfunction function, CUfunc_cache /*unused*/) {
  return api(__func__, [&] { context(), functions[function]; });
}

CUresult cuKernelSetCacheConfig(CUkernel kernel, CUfunc_cache /*unused*/, CUdevice device) {
  return api(__func__, [&] { kernels[kernel], checked_device(device); });
}

CUresult cuFuncLoad(CUfunction function) {
  return api(__func__, [&] { functions[function]; });
}

CUresult cuFuncGetModule(CUmodule* module, CUfunction function) {
  return api(__func__, [&] { out(module) = functions[function]->module_handle; });
}

CUresult cuFuncGetName(const char** name, CUfunction function) {
  return api(__func__, [&] { out(name) = functions[function]->kernel->name.c_str(); });
}

CUresult cuKernelGetName(const char** name, CUkernel kernel) {
  return api(__func__, [&] { out(name) = kernels[kernel]->name.c_str(); });
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* bytes) {
  return api(__func__, [&] { parameter_info(*functions[function], index, offset, bytes); });
}

CUresult cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t* offset, size_t* bytes) {
  return api(__func__, [&] { parameter_info(kernels[kernel]->prototype, index, offset, bytes); });
}
