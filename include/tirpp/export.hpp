// `tp::export_kernel`, which turns a kernel into a C header and source that need only NVIDIA's driver.
#pragma once

#include "tirpp/export/export.hpp"
